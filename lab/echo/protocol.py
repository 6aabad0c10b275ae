"""What client and server say to each other.

A TCP connection carries lines: "send N" is answered by N bytes, an HTTP GET by an HTTP response, and any other
line by an answer that echoes it. A datagram, or a packet of another protocol, is answered like such a line.
"""

import json
from typing import NamedTuple, Self

PORTS = (53, 80, 443, *range(8080, 8090), 30000, 30001, 30050, 30100, 30101)
# Like many real servers, this one leaves the source address of its replies to the kernel.
NAIVE_UDP_PORT = 5353
# An IP protocol without ports, reserved for experiments.
OTHER_PROTOCOL = 253
MAX_PACKET = 65535


class Answer(NamedTuple):
    """A request as the backend saw it."""

    backend: str
    client: str
    client_port: int
    address: str
    port: int
    echo: str

    def encode(self) -> bytes:
        """Give the answer as one line."""
        return json.dumps(self._asdict()).encode() + b"\n"

    @classmethod
    def decode(cls, line: bytes) -> Self:
        """Undo encode()."""
        return cls(**json.loads(line))


def strip_ipv4_header(packet: bytes) -> bytes:
    """Give the payload of what a raw IPv4 socket received. Raw IPv6 sockets get no header."""
    return packet[(packet[0] & 0x0F) * 4 :]
