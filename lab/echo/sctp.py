"""The first two packets of an SCTP association (RFC 9260), for kernels without SCTP sockets."""

import struct
from functools import cache
from typing import NamedTuple, Self

INIT = 1
INIT_ACK = 2

_STATE_COOKIE = 7
_HEADER = struct.Struct("!HHI4s")  # ports, verification tag, checksum
_CHUNK = struct.Struct("!BBHIIHHI")  # type, flags, length, initiate tag, window, streams out and in, first TSN
_PARAMETER = struct.Struct("!HH")  # type, length


class Packet(NamedTuple):
    """A packet with one INIT or INIT ACK chunk."""

    source_port: int
    destination_port: int
    verification_tag: int
    kind: int
    initiate_tag: int
    cookie: bytes = b""

    def encode(self) -> bytes:
        """Give the packet with its checksum."""
        value = _PARAMETER.pack(_STATE_COOKIE, _PARAMETER.size + len(self.cookie)) + self.cookie if self.cookie else b""
        chunk = _CHUNK.pack(self.kind, 0, _CHUNK.size + len(value), self.initiate_tag, 65535, 1, 1, 1) + value
        header = _HEADER.pack(self.source_port, self.destination_port, self.verification_tag, b"")
        return _with_checksum(header + chunk + bytes(-len(chunk) % 4))

    @classmethod
    def decode(cls, data: bytes) -> Self | None:
        """Undo encode(). Any other packet, or a wrong checksum, gives None."""
        is_opening = len(data) >= _HEADER.size + _CHUNK.size and data[_HEADER.size] in (INIT, INIT_ACK)
        if not is_opening or data != _with_checksum(data):
            return None
        source_port, destination_port, verification_tag, _ = _HEADER.unpack_from(data)
        kind, _, length, initiate_tag, *_ = _CHUNK.unpack_from(data, _HEADER.size)
        cookie = data[_HEADER.size :][_CHUNK.size + _PARAMETER.size : length]
        return cls(source_port, destination_port, verification_tag, kind, initiate_tag, cookie)


def crc32c(data: bytes) -> int:
    """Compute the Castagnoli checksum."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc = (crc >> 8) ^ _remainder((crc ^ byte) & 0xFF)
    return crc ^ 0xFFFFFFFF


@cache
def _remainder(crc: int) -> int:
    for _ in range(8):
        crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    return crc


def _with_checksum(packet: bytes) -> bytes:
    before, after = packet[:8], packet[12:]
    return before + crc32c(before + bytes(4) + after).to_bytes(4, "little") + after
