"""Numbers that rules carry in a packet's priority, which unlike its mark no other ruleset relies on."""

from __future__ import annotations

from collections.abc import Iterable
from zlib import crc32

# The top four bits tell their kind. Those from 8 to B are tickets: see detour.py.
BACKEND, DSR_PROBE, L3DR_PROBE = 0xC0000000, 0xE0000000, 0xF0000000
TRANSLATED, UNCHANGED, TAGGED = 0x90000000, 0xA0000000, 0xB0000000


def numbered(keys: Iterable[str], base: int) -> dict[str, int]:
    """From the key alone, collisions apart. The low four bits stay 0, which queues read as "best effort"."""
    numbers: dict[str, int] = {}
    taken = set()
    for key in sorted(set(keys)):
        number = crc32(key.encode()) % 0xFFF000
        while number in taken:
            number += 1
        taken.add(number)
        numbers[key] = base | number << 4
    return numbers
