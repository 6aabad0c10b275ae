"""Answer on every address of the host: python3 -m echo NAME. It returns once it listens."""

import os
import selectors
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from . import sctp
from .conversation import Conversation
from .protocol import MAX_PACKET, NAIVE_UDP_PORT, OTHER_PROTOCOL, PORTS, Answer, strip_ipv4_header

# The socket module names it only from Python 3.12 on.
_IP_PKTINFO = 8


def _reply_to_sctp(request: bytes, seen: Answer) -> bytes | None:
    init = sctp.Packet.decode(request)
    if not init or init.kind != sctp.INIT:
        return None
    cookie = seen._replace(client_port=init.source_port, port=init.destination_port, echo="").encode()
    return sctp.Packet(init.destination_port, init.source_port, init.initiate_tag, sctp.INIT_ACK, 1, cookie).encode()


def _reply(request: bytes, seen: Answer) -> bytes | None:
    # Two servers must not answer each other's answers for ever.
    return None if request.startswith(b'{"backend"') else seen.encode()


def _receive(name: str, reply: Callable[[bytes, Answer], bytes | None], sock: socket.socket) -> None:
    request, [(level, kind, info)], _, peer = sock.recvmsg(MAX_PACKET, 64)
    ipv4, raw = sock.family == socket.AF_INET, sock.type == socket.SOCK_RAW
    asked = info[8:12] if ipv4 else info[:16]
    request = strip_ipv4_header(request) if raw and ipv4 else request
    port = 0 if raw else sock.getsockname()[1]
    seen = Answer(name, peer[0], peer[1], socket.inet_ntop(sock.family, asked), port, request.decode("latin-1"))
    if response := reply(request, seen):
        # Name the source address but no interface, so that the reply is routed as usual.
        source = bytes(4) + asked + bytes(4) if ipv4 else asked + bytes(4)
        sock.sendmsg([response], [] if port == NAIVE_UDP_PORT else [(level, kind, source)], 0, peer)


def _packet_socket(family: int, kind: int, *, protocol: int = 0, port: int = 0) -> socket.socket:
    sock = socket.socket(family, kind, protocol)
    if family == socket.AF_INET:
        sock.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
    else:
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
    if port:
        if family == socket.AF_INET6:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        sock.bind(("", port))
    return sock


def _listen(name: str) -> selectors.BaseSelector:
    handlers: dict[socket.socket, Callable[[socket.socket], object]] = {}
    selector = selectors.DefaultSelector()
    converse, echo = partial(Conversation, name, selector), partial(_receive, name, _reply)
    for family in (socket.AF_INET, socket.AF_INET6):
        for port in PORTS:
            handlers[socket.create_server(("", port), family=family, backlog=1024)] = converse
        for port in (*PORTS, NAIVE_UDP_PORT):
            handlers[_packet_socket(family, socket.SOCK_DGRAM, port=port)] = echo
        handlers[_packet_socket(family, socket.SOCK_RAW, protocol=OTHER_PROTOCOL)] = echo
        sctp_socket = _packet_socket(family, socket.SOCK_RAW, protocol=socket.IPPROTO_SCTP)
        handlers[sctp_socket] = partial(_receive, name, _reply_to_sctp)
    for sock, handler in handlers.items():
        # A datagram with a wrong checksum can wake the selector and then be dropped.
        sock.setblocking(False)
        selector.register(sock, selectors.EVENT_READ, handler)
    return selector


def _detach() -> None:
    if os.fork():
        os._exit(0)
    os.setsid()
    # Whoever started the server waits for the end of its output.
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(nothing, descriptor)


def _serve(name: str) -> None:
    selector = _listen(name)
    _detach()
    while True:
        for key, _ in selector.select():
            # Tests take routes and addresses away under the server's feet.
            with suppress(OSError):
                key.data(key.fileobj)


if __name__ == "__main__":
    _serve(sys.argv[1])
