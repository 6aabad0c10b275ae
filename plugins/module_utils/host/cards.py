"""What the network cards do to a packet before any rule sees it."""

from __future__ import annotations

import fcntl
import socket
import struct
from array import array
from collections.abc import Mapping

from .network import Link

_SIOCETHTOOL, _ETHTOOL_GGRO = 0x8946, 0x2B


def without_gro(links: Mapping[str, Link]) -> set[str]:
    """The cards that have it off, and the bonds, bridges and VLANs that stand on them."""
    found = {name for name, link in links.items() if link.mac and not link.kind and not _has_gro(name)}
    while True:
        masters = {master for name in found if (master := links[name].master) in links and master}
        above = masters | {name for name, link in links.items() if link.kind == "vlan" and link.parent in found}
        if above <= found:
            return found
        found |= above


def _has_gro(card: str) -> bool:
    question = array("I", [_ETHTOOL_GGRO, 0])
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        fcntl.ioctl(sock, _SIOCETHTOOL, struct.pack("16sP16x", card.encode(), question.buffer_info()[0]))
    return bool(question[1])
