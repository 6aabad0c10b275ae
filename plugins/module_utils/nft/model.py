"""What a ruleset is made of, once the kernel has listed it."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .kernel import TableId
from .source import Source

# Sets and maps share their names; every other kind of declaration has names of its own.
Key = tuple[str, str]
SET_KINDS = ("set", "map")
CONTENT_KINDS = ("rule", "element")

_USES = {
    "set": re.compile(r"@([\w/.-]+)"),
    "flowtable": re.compile(r"flow (?:add|offload) @([\w/.-]+)"),
    "chain": re.compile(r"(?:jump|goto) ([\w/.-]+)"),
}
_QUOTED = re.compile(r'"([^"]*)"')
_OBJECT_KINDS = ("counter", "quota", "limit", "ct helper", "ct timeout", "ct expectation", "secmark", "synproxy")


@dataclass(frozen=True, eq=False)
class Item:
    """A table, a declaration in one (chain, set, counter, ...), a rule or an element.

    ``name`` is the chain of a rule and the set of an element. ``text`` is nft syntax: a whole rule or element, or
    the lines between a declaration's braces. Two items mean the same if their ``identity`` is equal; it leaves out
    what traffic changes, such as counts. ``position`` is a rule's place in its chain.
    """

    kind: str
    table: TableId
    name: str
    json: Any
    text: str
    identity: Hashable
    handle: int = 0
    position: int = 0

    @property
    def key(self) -> Key:
        """Name the declaration that this is, or that holds it."""
        return {"map": "set", "element": "set", "rule": "chain"}.get(self.kind, self.kind), self.name

    @property
    def is_base_chain(self) -> bool:
        return self.kind == "chain" and "hook" in self.json

    @cached_property
    def uses(self) -> frozenset[Key]:
        """Name the declarations that a rule or element may refer to. Some of them may not exist."""
        if self.kind not in CONTENT_KINDS:
            return frozenset()
        named = {(space, name) for space, pattern in _USES.items() for name in pattern.findall(self.text)}
        return frozenset(named | {(kind, name) for name in _QUOTED.findall(self.text) for kind in _OBJECT_KINDS})


@dataclass
class Table:
    """One table. ``elements`` holds only the sets whose elements were listed."""

    header: Item
    declarations: dict[Key, Item] = field(default_factory=dict)
    rules: dict[str, list[Item]] = field(default_factory=dict)
    elements: dict[str, list[Item]] = field(default_factory=dict)

    def items(self) -> Iterator[Item]:
        """Yield everything, in an order in which it can be created."""
        yield self.header
        yield from self.declarations.values()
        for contents in (*self.elements.values(), *self.rules.values()):
            yield from contents


@dataclass
class Ruleset:
    """A ruleset that the kernel has accepted, as the kernel lists it."""

    tables: dict[TableId, Table]
    source: Source
    absent_devices: frozenset[str] = frozenset()
    # The devices that it names, each with the index that a stand-in for it must have.
    devices: dict[str, int] = field(default_factory=dict)
