"""Frames with any sender, for lab hosts to send to each other."""

import struct
from ipaddress import ip_address

VRRP, UDP = 112, 17


def _checksum(data):
    return struct.pack("!H", -int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF)


def frame(macs, addresses, protocol, payload, ttl=255):
    """Both pairs are the sender's, then the receiver's."""
    link = b"".join(bytes.fromhex(mac.replace(":", "")) for mac in reversed(macs))
    ends = b"".join(ip_address(address).packed for address in addresses)
    if ":" in addresses[0]:
        return link + struct.pack("!HIHBB", 0x86DD, 6 << 28, len(payload), protocol, ttl) + ends + payload
    start = struct.pack("!BxH4xBB", 0x45, 20 + len(payload), ttl, protocol)
    return link + b"\x08\x00" + start + _checksum(start + ends) + ends + payload


def advert(addresses, router_id, centiseconds, anchor):
    """VRRP 3, at a priority above every balancer's."""
    start, rest = struct.pack("!BBBBH", 0x31, router_id, 250, 1, centiseconds), ip_address(anchor).packed
    ends = b"".join(ip_address(address).packed for address in addresses)
    return start + _checksum(ends + struct.pack("!HH", VRRP, 8 + len(rest)) + start + rest) + rest


def datagram(port, payload):
    return struct.pack("!HHH2x", port, port, 8 + len(payload)) + payload
