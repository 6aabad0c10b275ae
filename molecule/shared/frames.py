"""Frames as they pass a host's interface, to look at or to send again."""

import select
import socket
import struct
from contextlib import contextmanager
from ipaddress import ip_address

ETH_P_ALL = 3
SO_RCVBUFFORCE = 33
HEADER = 14


class Tap:
    def __init__(self, sock):
        self._socket = sock
        self.send = sock.send

    def frames(self, *, outgoing):
        """Those since the last call."""
        found = []
        while select.select([self._socket], [], [], 0)[0]:
            frame, (_, _, kind, *_) = self._socket.recvfrom(65536)
            if (kind == socket.PACKET_OUTGOING) == outgoing and frame[12:HEADER] in (b"\x08\x00", b"\x86\xdd"):
                found.append(frame)
        return found


@contextmanager
def tapped(node, device="eth0"):
    with node.namespace.socket(socket.AF_PACKET, socket.SOCK_RAW) as sock:
        sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 22)
        sock.bind((device, ETH_P_ALL))
        yield Tap(sock)


def _is_ipv4(frame):
    return frame[HEADER] >> 4 == 4


def source(frame):
    return str(ip_address(frame[26:30] if _is_ipv4(frame) else frame[22:38]))


def out_of_window(frame):
    """The TCP segment with a sequence number a gigabyte ahead. The urgent pointer keeps its checksum right."""
    changed, start = bytearray(frame), HEADER + (20 if _is_ipv4(frame) else 40)
    (high,) = struct.unpack_from("!H", frame, start + 4)
    ahead = (high + 0x4000) & 0xFFFF
    struct.pack_into("!H", changed, start + 4, ahead)
    struct.pack_into("!H", changed, start + 18, (high - ahead) % 0xFFFF)
    return bytes(changed)
