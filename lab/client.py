"""Traffic from any lab host, through sockets that this process opens in the host's namespace."""

import os
import secrets
import select
import socket
import struct
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from lab.description import family_of
from lab.echo import sctp
from lab.echo.protocol import MAX_PACKET, OTHER_PROTOCOL, Answer, strip_ipv4_header
from lab.node import Node

_SOCKETS = {
    "tcp": (socket.SOCK_STREAM, 0),
    "udp": (socket.SOCK_DGRAM, 0),
    "sctp": (socket.SOCK_RAW, socket.IPPROTO_SCTP),
    "other": (socket.SOCK_RAW, OTHER_PROTOCOL),
}
_PINGS = {4: (socket.AF_INET, socket.IPPROTO_ICMP, 8), 6: (socket.AF_INET6, socket.IPPROTO_ICMPV6, 128)}


class Flow:
    """A held connection, or a socket that keeps its source port. It hears only the address that it asked."""

    def __init__(self, sock: socket.socket, source_port: int, port: int) -> None:
        self.socket = sock
        self._ports = (source_port, port)

    def ask(self, text: str = "hello") -> Answer:
        """Make one request. No answer raises OSError, as TimeoutError or ConnectionRefusedError for instance."""
        if self.socket.proto == socket.IPPROTO_SCTP:
            return self._associate()
        if self.socket.type != socket.SOCK_STREAM:
            self.socket.send(text.encode())
            return Answer.decode(self._receive())
        self.socket.sendall(f"{text}\n".encode())
        line = b""
        while not line.endswith(b"\n"):
            line += self._receive()
        return Answer.decode(line)

    def download(self, size: int) -> int:
        """Fetch a body of this many bytes over TCP, and tell how many came."""
        self.socket.sendall(f"send {size}\n".encode())
        received = 0
        while received < size:
            received += len(self._receive())
        return received

    def _associate(self) -> Answer:
        source_port, port = self._ports
        source_port = source_port or 1024 + secrets.randbelow(64512)
        tag = 1 + secrets.randbelow(0xFFFFFFFF)
        self.socket.send(sctp.Packet(source_port, port, 0, sctp.INIT, tag).encode())
        # A raw socket also gets the packets of other associations.
        while True:
            reply = sctp.Packet.decode(self._receive())
            if reply and reply[:4] == (port, source_port, tag, sctp.INIT_ACK):
                return Answer.decode(reply.cookie)

    def _receive(self) -> bytes:
        data = self.socket.recv(MAX_PACKET)
        if not data:
            raise ConnectionAbortedError("the server closed the connection")
        has_header = self.socket.type == socket.SOCK_RAW and self.socket.family == socket.AF_INET
        return strip_ipv4_header(data) if has_header else data


@dataclass
class Load:
    """What became of the requests of a background load."""

    answers: list[Answer] = field(default_factory=list)
    failures: list[OSError] = field(default_factory=list)


@dataclass(frozen=True)
class Client:
    """A client on a lab host. Protocols are "tcp", "udp", "sctp" and "other", which has no ports."""

    node: Node
    # Long enough for a busy machine to repeat one lost neighbour solicitation.
    timeout: float = 3

    @contextmanager
    def connect(self, address: str, port: int, protocol: str = "tcp", *, source_port: int = 0) -> Iterator[Flow]:
        """Open one flow."""
        family = socket.AF_INET if family_of(address) == 4 else socket.AF_INET6
        kind, number = _SOCKETS[protocol]
        with self.node.namespace.socket(family, kind, number) as sock:
            sock.settimeout(self.timeout)
            if kind == socket.SOCK_STREAM and source_port:
                # Closing by reset leaves no TIME_WAIT, so that the same port can be used again at once.
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            if kind == socket.SOCK_RAW:
                sock.connect((address, 0))
            else:
                sock.bind(("", source_port))
                sock.connect((address, port))
            yield Flow(sock, source_port, port)

    def ask(self, address: str, port: int, protocol: str = "tcp", *, source_port: int = 0) -> Answer:
        """Make one request on a new flow."""
        with self.connect(address, port, protocol, source_port=source_port) as flow:
            return flow.ask()

    def ask_from(self, source_ports: Iterable[int], address: str, port: int, protocol: str = "tcp") -> list[Answer]:
        """Make one request from each source port. Ports below 32768 never clash with the kernel's choices."""
        return [self.ask(address, port, protocol, source_port=source_port) for source_port in source_ports]

    def pings(self, address: str) -> bool:
        """Tell whether the address answers an ICMP echo request."""
        family, protocol, request = _PINGS[family_of(address)]
        # Unlike a raw socket, this kind has the kernel fill in the checksum and pick out the reply.
        self.node.namespace.set_sysctls({"net.ipv4.ping_group_range": f"{os.getgid()} {os.getgid()}"})
        with self.node.namespace.socket(family, socket.SOCK_DGRAM, protocol) as sock:
            sock.sendto(struct.pack("!B7x", request), (address, 0))
            return bool(select.select([sock], [], [], self.timeout)[0])

    @contextmanager
    def hold(self, count: int, address: str, port: int, protocol: str = "tcp") -> Iterator[list[Flow]]:
        """Keep this many flows open during the block."""
        with ExitStack() as stack:
            yield [stack.enter_context(self.connect(address, port, protocol)) for _ in range(count)]

    @contextmanager
    def load(
        self, address: str, port: int, protocol: str = "tcp", *, rate: float = 50, seconds: float = 180
    ) -> Iterator[Load]:
        """Make requests in the background during the block, at most at this rate and for this long."""
        load, done = Load(), threading.Event()
        deadline = time.monotonic() + seconds

        def work() -> None:
            while not done.wait(1 / rate) and time.monotonic() < deadline:
                try:
                    load.answers.append(self.ask(address, port, protocol))
                except OSError as error:
                    load.failures.append(error)

        worker = threading.Thread(target=work, daemon=True)
        worker.start()
        try:
            yield load
        finally:
            done.set()
            worker.join()
