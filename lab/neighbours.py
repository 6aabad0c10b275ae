"""Asking a segment who has an address, by ARP or NDP."""

import ipaddress
import select
import socket
import struct
import time
from collections.abc import Iterator

from lab.description import Interface
from lab.node import Node

_ETH_P_ARP = 0x0806
_ETH_P_IPV6 = 0x86DD
_ARP_REQUEST, _ARP_REPLY = 1, 2
_SOLICITATION, _ADVERTISEMENT = 135, 136
_IPV6_HEADER = 40


def who_has(node: Node, address: str, *, interface: int = 0, wait: float = 0.2) -> set[str]:
    """Ask once, on the host's interface of this index, and give the MAC of everyone who answers in time."""
    leg, target = node.interfaces[interface], ipaddress.ip_address(address)
    ethertype = _ETH_P_ARP if target.version == 4 else _ETH_P_IPV6
    with node.namespace.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as sock:
        sock.bind((leg.name, ethertype))
        if target.version == 4:
            sock.sendto(_arp_request(leg, target.packed), (leg.name, ethertype, 0, 0, b"\xff" * 6))
        else:
            _solicit(node, leg, target.packed)
        return {mac for packet, mac in _listen(sock, wait) if _claims(packet, target.packed)}


def _mac(leg: Interface) -> bytes:
    return bytes.fromhex(leg.mac.replace(":", ""))


def _arp_request(leg: Interface, target: bytes) -> bytes:
    sender = next(address.packed for address in leg.addresses if address.version == 4)
    return struct.pack("!HHBBH6s4s6s4s", 1, 0x0800, 6, 4, _ARP_REQUEST, _mac(leg), sender, b"", target)


def _solicit(node: Node, leg: Interface, target: bytes) -> None:
    group = ipaddress.IPv6Address("ff02::1:ff00:0") + int.from_bytes(target[-3:])
    # The kernel fills in the checksum of an ICMPv6 socket.
    with node.namespace.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, leg.name.encode())
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
        sock.sendto(struct.pack("!B7x16sBB6s", _SOLICITATION, target, 1, 1, _mac(leg)), (str(group), 0))


def _listen(sock: socket.socket, wait: float) -> Iterator[tuple[bytes, str]]:
    deadline = time.monotonic() + wait
    while (left := deadline - time.monotonic()) > 0 and select.select([sock], [], [], left)[0]:
        packet, sender = sock.recvfrom(128)
        yield packet, sender[4].hex(":")


def _claims(packet: bytes, target: bytes) -> bool:
    if len(target) == 4:
        return packet[7] == _ARP_REPLY and packet[14:18] == target
    message = packet[_IPV6_HEADER:]
    return packet[6] == socket.IPPROTO_ICMPV6 and message[8:24] == target and message[0] == _ADVERTISEMENT
