"""Parsers for single values, as people type them."""

from __future__ import annotations

import re
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import netaddr

from ...module_utils.host.declared import Family, family_of
from ..model import ALL_PORTS, Endpoint, PortRange
from .faults import BadValueError, shown, suggest

T = TypeVar("T")
Word = TypeVar("Word", bound=str)

_PORT_RANGE = re.compile(r"([0-9]+)[-:]([0-9]+)")
_NUMBER, _UNIT = r"[0-9]+(?:\.[0-9]+)?", "ms|min|sec|[smhd]"
_UNITS = {"ms": 0.001, "": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


def _items(value: object) -> list[object]:
    if isinstance(value, list | tuple):
        return [item for inner in value for item in _items(inner)]
    if isinstance(value, str):
        return [*re.sub(r"\s*-\s*(?=[0-9])", "-", value).replace(",", " ").split()] or [value]
    return [value]


def several(parser: Callable[[object], T], value: object, example: str) -> list[T]:
    """Parse a list, a single value or "a, b"; complain of every bad item."""
    items = _items(value)
    if not items:
        raise BadValueError(f"the list is empty; give at least one, such as {example}")
    parsed = []
    complaints: list[str] = []
    for item in items:
        try:
            parsed.append(parser(item))
        except BadValueError as error:
            complaints.extend(error.args)
    if complaints:
        raise BadValueError(*complaints)
    return parsed


def _as_integer(value: object) -> int | None:
    if isinstance(value, bool):
        return None
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    if isinstance(value, str) and re.fullmatch(r"\s*([0-9]{1,20}|0x[0-9a-fA-F]{1,16})\s*", value):
        return int(value, 16 if "x" in value else 10)
    return None


def integer(lowest: int, highest: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        number = _as_integer(value)
        if number is None or not lowest <= number <= highest:
            raise BadValueError(f"{shown(value)} is not allowed; give a whole number from {lowest} to {highest}")
        return number

    return parse


def duration(shortest: float, longest: float) -> Callable[[object], float]:
    """In seconds."""

    def parse(value: object) -> float:
        text = str(value).lower().strip()
        is_whole = len(text) <= 30 and re.fullmatch(rf"{_NUMBER}|(?:{_NUMBER}\s*(?:{_UNIT})\s*)+", text)
        parts = re.findall(rf"({_NUMBER})\s*({_UNIT}|$)", text) if is_whole else []
        seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
        if not parts or not shortest <= seconds <= longest:
            raise BadValueError(
                f"{shown(value)} is not allowed; give {shortest:g} to {longest:.0f} seconds, like 30, 500ms, 5m or 1h"
            )
        return round(seconds, 3)

    return parse


def count_or_percentage(value: object) -> tuple[int, int]:
    text = str(value).strip()
    try:
        return (0, integer(0, 100)(text[:-1])) if text.endswith("%") else (integer(0, 65535)(value), 0)
    except BadValueError:
        raise BadValueError(f"{shown(value)} is not allowed; give a count like 2, or a share like 50%") from None


def endpoint(value: object) -> Endpoint:
    """To listen on, so any address will do. A bare port is on the loopback address only."""
    host, colon, number = str(value).strip().rpartition(":")
    try:
        return Endpoint(str(netaddr.IPAddress(host.strip("[]") or ("0.0.0.0" if colon else "127.0.0.1"))), port(number))
    except (netaddr.AddrFormatError, ValueError):
        raise BadValueError(f'{shown(value)} is not an address and port; write it like "192.0.2.2:9713"') from None


def as_list(value: object) -> list[object]:
    if value is None:
        return []
    return list(value) if isinstance(value, list) else [value]


def as_given(value: object) -> object:
    """For keys that are read once more is known."""
    if value is None:
        raise BadValueError("has no value; give one, or delete the key")
    return value


def is_boolean(value: object) -> bool:
    return str(value).strip().lower() in _BOOLEANS


def boolean(value: object) -> bool:
    try:
        return _BOOLEANS[str(value).strip().lower()]
    except KeyError:
        raise BadValueError(f"{shown(value)} is neither true nor false; give one of the two") from None


def choice(options: Iterable[Word]) -> Callable[[object], Word]:
    by_name = {str(option): option for option in options}

    def parse(value: object) -> Word:
        word = str(value).strip().lower().replace("-", "_")
        if word not in by_name:
            raise BadValueError(f"{shown(value)} is not known; {suggest(word, by_name)}")
        return by_name[word]

    return parse


def text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise BadValueError(f"{shown(value)} is not a name; give one line of text")
    return str(value).strip()


def address(value: object) -> str:
    """A unicast address in its canonical spelling. A prefix length is dropped."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        raise BadValueError(f"{value} is a number, not an address; YAML reads some IPv6 addresses so: put it in quotes")
    bare, slash, length = str(value).strip().removeprefix("[").removesuffix("]").partition("/")
    try:
        parsed = netaddr.IPAddress(bare)
        network = netaddr.IPNetwork(f"{parsed}/{length}") if slash else None
    except (netaddr.AddrFormatError, ValueError):
        raise BadValueError(f"{shown(value)} is not an IP address; write it like 192.0.2.10 or 2001:db8::10") from None
    if network is not None and network.size > 2 and parsed == network.network:
        raise BadValueError(f"{shown(value)} is a network; list each address, without the prefix length")
    if parsed.is_ipv4_mapped():
        parsed = parsed.ipv4()
    scoped = parsed.is_loopback() or (parsed.version == 6 and parsed.is_link_local())
    if scoped or parsed.is_multicast() or not int(parsed) or str(parsed) == "255.255.255.255":
        raise BadValueError(f"{shown(value)} cannot be reached from another network; give a routable unicast address")
    return str(parsed)


def address_if_any(value: object) -> str | None:
    with suppress(BadValueError):
        return address(value)
    return None


def addresses(value: object) -> tuple[str, ...]:
    return tuple(sorted(set(several(address, value, "192.0.2.10"))))


def address_per_family(value: object) -> dict[Family, str]:
    found = addresses(value)
    by_family = {family_of(item): item for item in found}
    if len(by_family) < len(found):
        raise BadValueError(f"{shown(value)} has two addresses of one family; give one IPv4 and one IPv6 at most")
    return by_family


def port(value: object) -> int:
    number = _as_integer(value)
    if number is None and isinstance(value, str):
        with suppress(OSError, ValueError):
            number = socket.getservbyname(value.strip().lower())
    if number is None or not ALL_PORTS.covers(number):
        raise BadValueError(f"{shown(value)} is not a port; give a number from 1 to 65535 or a service name")
    return number


def _port_range(value: object) -> PortRange:
    word = str(value).lower()
    if word == "all":
        return ALL_PORTS
    if not (match := _PORT_RANGE.fullmatch(word)):
        number = port(value)
        return PortRange(number, number)
    first, last = port(match[1]), port(match[2])
    if first > last:
        raise BadValueError(f"the range {value} runs backwards; write {last}-{first}")
    return PortRange(first, last)


def ports(value: object) -> tuple[PortRange, ...]:
    """Sorted ranges that do not overlap."""
    merged: list[PortRange] = []
    for item in sorted(several(_port_range, value, "80")):
        if merged and item.first <= merged[-1].last:
            merged[-1] = PortRange(merged[-1].first, max(item.last, merged[-1].last))
        else:
            merged.append(item)
    return tuple(merged)


def choices(options: tuple[str, ...]) -> Callable[[object], tuple[str, ...]]:
    """Several of the options, always in the options' order."""

    def parse(value: object) -> tuple[str, ...]:
        chosen = several(choice(options), value, options[0])
        return tuple(option for option in options if option in chosen)

    return parse
