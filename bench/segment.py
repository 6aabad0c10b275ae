"""TCP segments, and UDP datagrams that carry the same fields, in Ethernet frames."""

import socket
import struct
from typing import NamedTuple, Self

SYN, PSH, ACK = 0x02, 0x08, 0x10
# No balancer changes the window, so it tells our segments from real ones, such as those of health checks.
WINDOW = 48764

_ETHERNET = 14
_IPV4, _IPV6 = b"\x08\x00", b"\x86\xdd"
_TCP = struct.Struct("!HHIIBBHHH")
# The ports, the length and the checksum; then, as data, the rest of a segment, with the window in the same place.
_UDP = struct.Struct("!HHHHIHHI")
_DONT_FRAGMENT = 0x4000
_HOPS = 64


class End(NamedTuple):
    """The sender or the receiver of a frame."""

    mac: bytes
    address: bytes
    port: int


class Segment(NamedTuple):
    """A segment without options."""

    source: End
    destination: End
    sequence: int
    acknowledged: int
    flags: int
    payload: bytes = b""
    protocol: int = socket.IPPROTO_TCP

    @classmethod
    def decode(cls, frame: bytes) -> Self | None:
        """Read a frame. One that is not ours or has a wrong checksum gives None."""
        kind, packet = frame[12:_ETHERNET], frame[_ETHERNET:]
        if kind == _IPV4 and not _checksum(packet[:20]):
            protocol, source, destination, body = packet[9], packet[12:16], packet[16:20], packet[20:]
        elif kind == _IPV6:
            protocol, source, destination, body = packet[6], packet[8:24], packet[24:40], packet[40:]
        else:
            return None
        if protocol == socket.IPPROTO_TCP:
            source_port, port, sequence, acknowledged, _, flags, window, _, _ = _TCP.unpack_from(body)
        elif protocol == socket.IPPROTO_UDP and len(body) >= _UDP.size:
            source_port, port, _, _, sequence, flags, window, acknowledged = _UDP.unpack_from(body)
        else:
            return None
        if window != WINDOW or _transport_checksum(source + destination, protocol, body):
            return None
        ends = End(frame[6:12], source, source_port), End(frame[:6], destination, port)
        return cls(*ends, sequence, acknowledged, flags, body[_TCP.size :], protocol)

    def encode(self) -> bytes:
        """Make the frame."""
        addresses = self.source.address + self.destination.address
        # To UDP, zero would mean that there is no checksum.
        body = self._body(_transport_checksum(addresses, self.protocol, self._body(0)) or 0xFFFF)
        return self.destination.mac + self.source.mac + _network_header(addresses, self.protocol, len(body)) + body

    def _body(self, checksum: int) -> bytes:
        ports = self.source.port, self.destination.port
        if self.protocol == socket.IPPROTO_TCP:
            header = _TCP.pack(
                *ports, self.sequence, self.acknowledged, _TCP.size << 2, self.flags, WINDOW, checksum, 0
            )
        else:
            length = _UDP.size + len(self.payload)
            header = _UDP.pack(*ports, length, checksum, self.sequence, self.flags, WINDOW, self.acknowledged)
        return header + self.payload


def _network_header(addresses: bytes, protocol: int, length: int) -> bytes:
    if len(addresses) == 32:
        return _IPV6 + struct.pack("!IHBB", 6 << 28, length, protocol, _HOPS) + addresses
    start = struct.pack("!BBHHHBB", 0x45, 0, 20 + length, 0, _DONT_FRAGMENT, _HOPS, protocol)
    return _IPV4 + start + _checksum(start + addresses).to_bytes(2) + addresses


def _transport_checksum(addresses: bytes, protocol: int, body: bytes) -> int:
    return _checksum(addresses + struct.pack("!HH", protocol, len(body)) + body)


def _checksum(data: bytes) -> int:
    # 65536 is 1 modulo 65535, so the remainder of the whole is the ones' complement sum of its words.
    return -int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF
