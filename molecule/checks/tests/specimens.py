"""Servers for checks to meet, good and bad. They run in this process, on sockets of a lab host."""

import socket
import ssl
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress

from lab.process import run

NAME = "shop.example"
HTTP, HTTPS, SMTP, SMTPS, REDIS, MUTE, ENDLESS, DRIPPING, MUTUAL_TLS, DNS, SILENT_UDP, CLOSED = range(9000, 9012)

_PAGES = {
    "/busy": b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n",
    "/moved": b"HTTP/1.1 302 Found\r\nLocation: /busy\r\nContent-Length: 0\r\n\r\n",
    "/chunked": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nrea\r\n2\r\ndy\r\n0\r\n\r\n",
    "/hints": b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n",
}
_READY = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nready"


class Specimens:
    def __init__(self, directory):
        self.requests = defaultdict(list)  # by path: when, and the head
        self.scripts = {}  # by path, whether each of the next requests passes
        self.certificate, key = directory / "certificate.pem", directory / "key.pem"
        request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={NAME} -days 2"
        names = f"subjectAltName=DNS:{NAME}"
        run(["openssl", *request.split(), "-addext", names, "-keyout", key, "-out", self.certificate])
        self._tls, self._mutual = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        for context in (self._tls, self._mutual):
            context.load_cert_chain(self.certificate, key)
        self._tls.sni_callback = lambda _, name, __: ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME if name == "no" else None
        self._mutual.verify_mode = ssl.CERT_REQUIRED

    @contextmanager
    def serving_on(self, node):
        streams = {
            HTTP: (None, self._http),
            HTTPS: (self._tls, self._http),
            MUTUAL_TLS: (self._mutual, self._http),
            SMTP: (None, _smtp),
            SMTPS: (self._tls, _smtp),
            REDIS: (None, _redis),
            MUTE: (None, _mute),
            ENDLESS: (None, _endless(b"x" * 65536, 0)),
            DRIPPING: (None, _endless(b"x", 0.05)),
        }
        with ExitStack() as stack:

            def bound(family, kind, port):
                sock = stack.enter_context(node.namespace.socket(family, kind, 0))
                if family == socket.AF_INET6:
                    sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
                sock.bind(("", port))
                stack.callback(_wake, sock)
                return sock

            for family in (socket.AF_INET, socket.AF_INET6):
                for port, (context, talk) in streams.items():
                    listener = bound(family, socket.SOCK_STREAM, port)
                    listener.listen(128)
                    _start(_accept, listener, context, talk)
                _start(_dns, bound(family, socket.SOCK_DGRAM, DNS))
                bound(family, socket.SOCK_DGRAM, SILENT_UDP)
            yield self

    def _http(self, connection):
        head = connection.recv(4096).decode()
        if not head:
            return
        path = head.split()[1]
        self.requests[path].append((time.monotonic(), head))
        if path == "/slow":
            time.sleep(4)
        passes = self.scripts[path].pop(0) if self.scripts.get(path) else True
        connection.sendall(_PAGES.get(path if passes else "/busy", _READY))


def _start(work, *arguments):
    def quietly():
        with suppress(OSError):
            work(*arguments)

    threading.Thread(target=quietly, daemon=True).start()


def _wake(sock):
    with suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


def _accept(listener, context, talk):
    def converse(connection):
        if context:
            connection = context.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        with connection:
            if context:
                try:
                    connection.do_handshake()
                except ssl.SSLError:
                    time.sleep(0.5)  # a reset would overtake the alert
                    raise
            talk(connection)

    while True:
        _start(converse, listener.accept()[0])


def _smtp(connection):
    connection.sendall(b"220 mail ready\r\n")
    connection.sendall(b"250 hello\r\n" if connection.recv(100) == b"HELO lb\r\n" else b"500 what\r\n")


def _redis(connection):
    connection.sendall(b"+PONG\r\n" if connection.recv(100) == b"PING\r\n" else b"-ERR \x1b[2J\r\n")


def _mute(connection):
    while connection.recv(4096):
        pass


def _endless(piece, pause):
    def talk(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        for _ in range(2000):
            connection.sendall(piece)
            time.sleep(pause)

    return talk


def _dns(sock):
    """Knows one name, and the root."""
    while (received := sock.recvfrom(512))[1]:
        query, peer = received
        question = query[12:]
        has_address = question == b"\4shop\7example\0\0\1\0\1"
        code = 0 if has_address or question.startswith(b"\0") else 3
        record = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + socket.inet_aton("192.0.2.80") if has_address else b""
        sock.sendto(query[:2] + bytes([0x81, 0x80 | code, 0, 1, 0, has_address, 0, 0, 0, 0]) + question + record, peer)
