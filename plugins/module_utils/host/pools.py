"""Turns a declared pool into the elements of its map."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from .buckets import consistent_table, interleaved_table
from .declared import Member, Pool

Elements = dict[int, Any]


def serving(members: Iterable[Member]) -> list[Member]:
    """Those that take new connections: the best tier that has any."""
    able = [member for member in members if member["ready"] and member["state"] == "enabled" and member["weight"]]
    best = min((member["priority"] for member in able), default=None)
    return [member for member in able if member["priority"] == best]


def bucket_values(pool: Pool) -> Elements:
    # Keyed by where packets go, so that renaming a host moves no flow.
    by_key = {f"{member['address']} {member['port'] or 0}": member for member in serving(pool["members"])}
    if not by_key:
        return {}
    fill = consistent_table if pool["hashed"] else interleaved_table
    table = fill({key: member["weight"] for key, member in by_key.items()}, pool["buckets"])
    values = {key: member["value"] for key, member in by_key.items()}
    return dict(enumerate(map(values.__getitem__, table)))


def describe_shares(pool: Pool, elements: Elements) -> str:
    names = {repr(member["value"]): member["name"] for member in pool["members"]}
    counts = Counter(names.get(value, value) for value in map(repr, elements.values()))
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items())) or "empty"
