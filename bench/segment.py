"""TCP segments in Ethernet frames."""

import socket
import struct
from typing import NamedTuple, Self

SYN, PSH, ACK = 0x02, 0x08, 0x10
# No balancer changes the window, so it tells our segments from real ones, such as those of health checks.
WINDOW = 48764

_ETHERNET = 14
_IPV4, _IPV6 = b"\x08\x00", b"\x86\xdd"
_TCP = struct.Struct("!HHIIBBHHH")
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

    @classmethod
    def decode(cls, frame: bytes) -> Self | None:
        """Read a frame. One that is not ours or has a wrong checksum gives None."""
        kind, packet = frame[12:_ETHERNET], frame[_ETHERNET:]
        if kind == _IPV4 and packet[9] == socket.IPPROTO_TCP and not _checksum(packet[:20]):
            source, destination, tcp = packet[12:16], packet[16:20], packet[20:]
        elif kind == _IPV6 and packet[6] == socket.IPPROTO_TCP:
            source, destination, tcp = packet[8:24], packet[24:40], packet[40:]
        else:
            return None
        source_port, port, sequence, acknowledged, _, flags, window, _, _ = _TCP.unpack_from(tcp)
        if window != WINDOW or _tcp_checksum(source, destination, tcp):
            return None
        ends = End(frame[6:12], source, source_port), End(frame[:6], destination, port)
        return cls(*ends, sequence, acknowledged, flags, tcp[_TCP.size :])

    def encode(self) -> bytes:
        """Make the frame."""
        source, destination = self.source, self.destination
        fields = (source.port, destination.port, self.sequence, self.acknowledged, _TCP.size << 2, self.flags, WINDOW)
        checksum = _tcp_checksum(source.address, destination.address, _TCP.pack(*fields, 0, 0) + self.payload)
        tcp = _TCP.pack(*fields, checksum, 0) + self.payload
        return destination.mac + source.mac + _network_header(source.address + destination.address, len(tcp)) + tcp


def _network_header(addresses: bytes, length: int) -> bytes:
    if len(addresses) == 32:
        return _IPV6 + struct.pack("!IHBB", 6 << 28, length, socket.IPPROTO_TCP, _HOPS) + addresses
    start = struct.pack("!BBHHHBB", 0x45, 0, 20 + length, 0, _DONT_FRAGMENT, _HOPS, socket.IPPROTO_TCP)
    return _IPV4 + start + _checksum(start + addresses).to_bytes(2) + addresses


def _tcp_checksum(source: bytes, destination: bytes, tcp: bytes) -> int:
    return _checksum(source + destination + struct.pack("!HH", socket.IPPROTO_TCP, len(tcp)) + tcp)


def _checksum(data: bytes) -> int:
    # 65536 is 1 modulo 65535, so the remainder of the whole is the ones' complement sum of its words.
    return -int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF
