"""Reads counters and keys straight from netlink. libnftables first reads every table, which takes milliseconds."""

from __future__ import annotations

import os
import socket
import struct
from collections.abc import Iterator

from .kernel import NftError

# From linux/netlink.h and linux/netfilter/nf_tables.h.
_NETLINK_NETFILTER = 12
_GET_RULE, _GET_ELEMENTS = 0xA07, 0xA0D
_DUMP_REQUEST = 0x301
_ERROR, _DONE = 2, 3
_FAMILIES = {"inet": 1, "netdev": 5}
_RULE_EXPRESSIONS, _LIST_ITEM, _EXPRESSION_DATA, _COUNTER_PACKETS = 4, 1, 2, 2
_ELEMENTS, _ELEMENT_KEY, _ELEMENT_EXPRESSION, _VALUE = 3, 1, 7, 1
_HEADER, _ATTRIBUTE = struct.Struct("=IHHII"), struct.Struct("=HH")


class Gauges:
    def __init__(self) -> None:
        self._link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER)

    def keys(self, family: str, table: str, name: str) -> list[bytes]:
        """Return the keys of a set, as the kernel holds them."""
        return [_inner(element, _ELEMENT_KEY, _VALUE) for element in self._elements(family, table, name)]

    def packets_by_key(self, family: str, table: str, name: str) -> dict[bytes, int]:
        """Return the packets of each element of a set with counters."""
        return {
            _inner(element, _ELEMENT_KEY, _VALUE): _packets(_inner(element, _ELEMENT_EXPRESSION))
            for element in self._elements(family, table, name)
        }

    def packets_of_chain(self, family: str, table: str, name: str) -> int:
        """Return the packets of the counter that a chain begins with."""
        rules = self._dump(_GET_RULE, family, table, name)
        if not rules:
            raise NftError(f"table {family} {table} has no rule in a chain {name}")
        return _packets(_inner(rules[0], _RULE_EXPRESSIONS, _LIST_ITEM))

    def _elements(self, family: str, table: str, name: str) -> Iterator[bytes]:
        for message in self._dump(_GET_ELEMENTS, family, table, name):
            yield from (element for _, element in _attributes(_inner(message, _ELEMENTS)))

    def _dump(self, kind: int, family: str, table: str, name: str) -> list[bytes]:
        body = struct.pack("B3x", _FAMILIES[family]) + _text(1, table) + _text(2, name)
        self._link.send(_HEADER.pack(_HEADER.size + len(body), kind, _DUMP_REQUEST, 0, 0) + body)
        messages: list[bytes] = []
        while True:
            received, start = self._link.recv(32768), 0
            while start < len(received):
                length, answer, *_ = _HEADER.unpack_from(received, start)
                if answer in (_ERROR, _DONE):
                    if error := -struct.unpack_from("=i", received, start + _HEADER.size)[0]:
                        raise NftError(f"cannot read {name} of table {family} {table}: {os.strerror(error)}")
                    return messages
                messages.append(received[start + _HEADER.size + 4 : start + length])
                start += length + -length % 4


def _text(kind: int, text: str) -> bytes:
    payload = text.encode() + b"\0"
    return _ATTRIBUTE.pack(_ATTRIBUTE.size + len(payload), kind) + payload + bytes(-len(payload) % 4)


def _attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start < len(data):
        length, kind = _ATTRIBUTE.unpack_from(data, start)
        yield kind & 0x3FFF, data[start + _ATTRIBUTE.size : start + length]
        start += length + -length % 4


def _inner(data: bytes, *path: int) -> bytes:
    for wanted in path:
        for kind, payload in _attributes(data):
            if kind == wanted:
                data = payload
                break
        else:
            return b""
    return data


def _packets(counter: bytes) -> int:
    return int.from_bytes(_inner(counter, _EXPRESSION_DATA, _COUNTER_PACKETS), "big")
