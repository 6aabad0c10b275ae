"""Pings, and the ICMP errors that a probe's own socket cannot see."""

from __future__ import annotations

import asyncio
import itertools
import secrets
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .targets import Target
from .transport import keep_only

_ETHERTYPES = {False: 0x0800, True: 0x86DD}
_PROTOCOLS = {False: socket.IPPROTO_ICMP, True: socket.IPPROTO_ICMPV6}
_REQUEST, _REPLY, _UNREACHABLE = {False: 8, True: 128}, {False: 0, True: 129}, {False: 3, True: 1}

_Event = tuple[bool, str, bytes]


class Icmp:
    def __init__(self) -> None:
        self._sockets: dict[tuple[bool, bool], socket.socket] = {}
        self._waiting: dict[_Event, asyncio.Future[None]] = {}
        self._tokens = itertools.count(secrets.randbits(31))

    async def ping(self, target: Target) -> None:
        """Returns on the reply; the caller sets the time limit."""
        token = (next(self._tokens) % 2**32).to_bytes(4, "big")
        head = bytes([_REQUEST[target.is_ipv6], 0])
        checksum = -int.from_bytes(head + token, "big") % 0xFFFF
        sender = self._socket(target.is_ipv6, tap=False)
        with self._awaiting(target, "reply", token) as reply:
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_PRIORITY, struct.pack("I", target.priority or 0))
            sender.sendto(head + checksum.to_bytes(2, "big") + token, (target.address, 0))
            await reply

    @contextmanager
    def refusal(self, target: Target, source_port: int) -> Iterator[asyncio.Future[None]]:
        """A future that is done once a datagram from this port has been refused."""
        with self._awaiting(target, "refusal", source_port.to_bytes(2, "big")) as refused:
            yield refused

    @contextmanager
    def _awaiting(self, target: Target, kind: str, token: bytes) -> Iterator[asyncio.Future[None]]:
        self._socket(target.is_ipv6, tap=bool(target.vip))
        event = (target.is_ipv6, kind, token)
        self._waiting[event] = asyncio.get_running_loop().create_future()
        try:
            yield self._waiting[event]
        finally:
            del self._waiting[event]

    def _socket(self, ipv6: bool, *, tap: bool) -> socket.socket:
        """ICMP from a VIP bears one of this host's own addresses, so only a tap below IP gets to see it."""
        if (ipv6, tap) not in self._sockets:
            if tap:
                sock = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_ETHERTYPES[ipv6]))
                keep_only(sock, 6 if ipv6 else 9, _PROTOCOLS[ipv6])
            else:
                sock = socket.socket(socket.AF_INET6 if ipv6 else socket.AF_INET, socket.SOCK_RAW, _PROTOCOLS[ipv6])
            sock.setblocking(False)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
            asyncio.get_running_loop().add_reader(sock, self._read, sock, ipv6, tap)
            self._sockets[ipv6, tap] = sock
        return self._sockets[ipv6, tap]

    def _read(self, sock: socket.socket, ipv6: bool, tap: bool) -> None:
        with suppress(OSError, IndexError):
            for _ in range(256):
                packet = sock.recv(128)
                message = packet if ipv6 and not tap else _payload(packet, ipv6)
                if message[0] == _REPLY[ipv6]:
                    self._happened((ipv6, "reply", message[4:8]))
                elif message[0] == _UNREACHABLE[ipv6] and message[8 + (6 if ipv6 else 9)] == socket.IPPROTO_UDP:
                    self._happened((ipv6, "refusal", _payload(message[8:], ipv6)[:2]))

    def _happened(self, event: _Event) -> None:
        if (future := self._waiting.get(event)) and not future.done():
            future.set_result(None)


def _payload(packet: bytes, ipv6: bool) -> bytes:
    return packet[40 if ipv6 else (packet[0] & 0x0F) * 4 :]
