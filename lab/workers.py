"""HTTP servers with few workers, where requests queue, and a crowd of clients. Both are threads of this process."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from lab.node import Node

_PATIENCE_SECONDS = 20


@dataclass
class Server:
    """A worker takes one connection at a time, and holds it for the milliseconds in the path, times the slowness."""

    name: str
    slowness: float = 1

    def work(self, listener: socket.socket) -> None:
        """Serve until the listener is shut down."""
        with suppress(OSError):
            while True:
                connection = listener.accept()[0]
                # A health check sends nothing, and ends with a reset.
                with connection, suppress(OSError, IndexError):
                    connection.settimeout(_PATIENCE_SECONDS)
                    path = connection.recv(4096).split()[1]
                    time.sleep(float(path[1:]) / 1000 * self.slowness)
                    connection.sendall(f"HTTP/1.0 200 OK\r\n\r\n{self.name}".encode())


@contextmanager
def serving(node: Node, port: int, workers: int) -> Iterator[Server]:
    """Listen on every address of the host during the block."""
    server = Server(node.name)
    with node.namespace.entered():
        listener = socket.create_server(("", port), family=socket.AF_INET6, backlog=1024, dualstack_ipv6=True)
    threads = [threading.Thread(target=server.work, args=(listener,), daemon=True) for _ in range(workers)]
    with listener:
        for thread in threads:
            thread.start()
        try:
            yield server
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            for thread in threads:
                thread.join()


class Request(NamedTuple):
    """One that was answered."""

    began: float  # by time.monotonic()
    seconds: float
    work: float  # the milliseconds that it asked for
    backend: str


def crowd(
    node: Node, address: tuple[str, int], clients: int, seconds: float, work: Callable[[], float]
) -> list[Request]:
    """Have each client ask again on a new connection as soon as it is answered. Any failure raises OSError."""
    deadline = time.monotonic() + seconds

    def keep_asking(_: int) -> list[Request]:
        requests = []
        with node.namespace.entered():
            while (began := time.monotonic()) < deadline:
                backend = _ask(address, milliseconds := work())
                requests.append(Request(began, time.monotonic() - began, milliseconds, backend))
        return requests

    with ThreadPoolExecutor(clients) as pool:
        return sorted(request for requests in pool.map(keep_asking, range(clients)) for request in requests)


def _ask(address: tuple[str, int], milliseconds: float) -> str:
    with socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET) as connection:
        connection.settimeout(_PATIENCE_SECONDS)
        connection.connect(address)
        connection.sendall(f"GET /{milliseconds:.1f} HTTP/1.0\r\n\r\n".encode())
        answer = b""
        while more := connection.recv(4096):
            answer += more
    if not (backend := answer.partition(b"\r\n\r\n")[2].decode()):
        raise ConnectionAbortedError(f"{address[0]} closed the connection without an answer")
    return backend
