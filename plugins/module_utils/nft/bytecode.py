"""The netlink instructions of rules: what the kernel runs, whatever the listings say.

Listings drop and reinterpret things. `meta l4proto tcp @th,16,16 set 80` is listed as `tcp dport set 80`, which
also updates the checksum. Only the instructions tell such rules apart.
"""

from __future__ import annotations

import re
from collections.abc import Hashable

_RULE = re.compile(r"^[a-z6]+ (\S+) \S+ (\d+)(?: \d+)?\n((?:  \[.*\n)*)", re.MULTILINE)
# What differs between two loads of one rule: its state, and the numbers of its anonymous sets and chains.
_INCIDENTAL = re.compile(r"pkts \d+ bytes \d+|consumed \d+|(?<=\[ last )\w+|__(set|map|chain)\d+")
_INDEX_MATCH = re.compile(r"((?:meta load [io]if|fib .* oif) => reg \d+ \]\n  \[ cmp \w+ reg \d+) \w+")
_INDEX_REGISTER = re.compile(r"sreg_dev (\d+)")
_GUARD = re.compile(r"  \[ meta load (?:nfproto|protocol|l4proto|iiftype) => reg 1 \]\n  \[ cmp eq reg 1 \w+ \]")
_STEP = re.compile(rf"{_GUARD.pattern}|.+")
_WITHOUT_EFFECT = re.compile(r"  \[ ((meta|payload|ct|exthdr|rt) load|cmp|range|bitwise|byteorder|lookup|hash|fib) ")


def by_handle(dump: str, table: str) -> dict[int, str]:
    """Cut the output of ``--debug=netlink`` into the instructions of each rule of one table."""
    return {int(handle): code for owner, handle, code in _RULE.findall(dump) if owner == table}


def meaning(code: str) -> Hashable:
    """Reduce instructions to a form that is equal for two rules that do the same.

    nft inserts protocol guards where it first needs them, so a listed rule may come back with them in another
    order. That is harmless as long as none crosses an instruction that has an effect.
    """
    stretches: list[Hashable] = []
    guards: set[str] = set()
    seen: set[str] = set()
    for step in _STEP.findall(_without_indexes(_INCIDENTAL.sub("", code))):
        if _GUARD.match(step):
            guards.add(step)
            continue
        if not _WITHOUT_EFFECT.match(step) or " dreg 0" in step:
            stretches.append(frozenset(guards - seen))
            seen |= guards
        stretches.append(step)
    return (*stretches, frozenset(guards - seen))


def _without_indexes(code: str) -> str:
    """Blank device indexes, which differ between namespaces. The listings hold the names."""
    for register in _INDEX_REGISTER.findall(code):
        code = re.sub(rf"(?<=immediate reg {register} )\w+", "", code)
    return _INDEX_MATCH.sub(r"\1", code)
