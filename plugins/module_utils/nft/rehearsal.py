"""Prove, in a sandbox, that what will be sent to the kernel means what the author wrote.

What nft lists cannot always be loaded again, and sometimes loads as something else. Which things those are depends
on its version, so nothing is assumed: each item is sent to a sandbox, listed, and compared with the original.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from . import commands, syntax
from .diff import Step
from .kernel import Kernel, NftError
from .listing import read_table
from .model import CONTENT_KINDS, SET_KINDS, Item, Ruleset, Table
from .namespace import in_sandbox

# An item of the ruleset, and a copy of it whose JSON or text has been proved.
Proofs = dict[Item, Item]


class UnfaithfulError(NftError):
    """No wording of these items loads as what the author wrote."""

    def __init__(self, items: list[Item]) -> None:
        item = items[0]
        super().__init__(
            f"this host's nft cannot load this {item.kind} ({' '.join(item.table)} {item.name}) again with the same "
            f"meaning, so nothing was changed; write it another way:\n{item.text}"
        )
        self.items = items


class Rehearsal:
    """Finds faithful wordings for the items of one ruleset, and remembers them."""

    def __init__(self, ruleset: Ruleset) -> None:
        self._ruleset = ruleset
        self._json: Proofs = {}
        self._text: Proofs = {}

    def in_json(self, items: Iterable[Item]) -> Proofs:
        """Return the items that this host's JSON can express."""
        items = list(items)
        for stage in self._stages(items):
            self._prove(stage, as_json=True)
            # Later stages stand on these, so they need some wording.
            self._require_text([item for item in stage if item not in self._json])
        return {item: self._json[item] for item in items if item in self._json}

    def in_text(self, items: Iterable[Item]) -> Proofs:
        """Return every item in nft syntax, or raise."""
        items = list(items)
        wanted = set(items)
        for stage in self._stages(items):
            self._require_text([item for item in stage if item in wanted or item not in self._json])
        return {item: self._text[item] for item in items}

    def in_one_batch(self, items: Iterable[Item]) -> Proofs:
        """Return every item in nft syntax, to be sent in one batch with the declarations among them, or raise."""
        items = list(items)
        tables, declarations, contents = self._stages(items)
        self._require_text(tables)
        self._require_text(declarations)
        self._prove(contents, as_json=False)
        trial = {
            item: self._text.get(item) or self._as_written(item, as_json=False) or item
            for item in (*tables, *declarations, *contents)
        }

        def work(kernel: Kernel) -> set[Item]:
            _send(kernel, list(trial.values()), as_json=False)
            return _echoed(kernel, list(trial))

        echoed = in_sandbox(self._ruleset.devices, work)
        if unfaithful := [item for item in trial if item not in echoed]:
            raise UnfaithfulError(unfaithful)
        return {item: trial[item] for item in items}

    def _stages(self, items: list[Item]) -> list[list[Item]]:
        """Order items and what they need into tables, declarations and contents."""
        everything = list(dict.fromkeys([*self._context(items), *items]))
        return [
            [item for item in everything if item.kind == "table"],
            [item for item in everything if item.kind not in ("table", *CONTENT_KINDS)],
            [item for item in everything if item.kind in CONTENT_KINDS],
        ]

    def _context(self, items: list[Item]) -> list[Item]:
        """Return the tables and declarations that must exist before the items can."""
        tables = self._ruleset.tables
        headers = [tables[item.table].header for item in items if item.kind != "table"]
        declarations = [
            tables[item.table].declarations[key]
            for item in items
            if item.kind in CONTENT_KINDS
            for key in (item.key, *item.uses)
            if key in tables[item.table].declarations
        ]
        return list(dict.fromkeys(headers + declarations))

    def _require_text(self, items: list[Item]) -> None:
        self._prove(items, as_json=False)
        if unfaithful := [item for item in items if item not in self._text]:
            raise UnfaithfulError(unfaithful)

    def _prove(self, items: list[Item], *, as_json: bool) -> None:
        proofs = self._json if as_json else self._text
        for wording in (_as_listed, self._as_written):
            candidates = {item: wording(item, as_json) for item in items if item not in proofs}
            if trial := {item: candidate for item, candidate in candidates.items() if candidate}:
                proofs.update(self._try(trial, as_json=as_json))

    def _as_written(self, item: Item, as_json: bool) -> Item | None:
        source = self._ruleset.source
        if item.kind in ("table", "element") or as_json != bool(source.commands):
            return None
        if item.kind == "rule":
            written = source.rule(item.table, item.name, item.position)
        else:
            written = source.declaration(item.table, item.kind, item.name)
        if written is None:
            return None
        return replace(item, text=written) if isinstance(written, str) else replace(item, json=written)

    def _try(self, trial: Proofs, *, as_json: bool) -> Proofs:
        def work(kernel: Kernel) -> Proofs:
            context = self._context(list(trial))
            for stage in ([i for i in context if i.kind == "table"], [i for i in context if i.kind != "table"]):
                _send(kernel, [self._json[item] for item in stage if item in self._json], as_json=True)
                _send(kernel, [self._text[item] for item in stage if item not in self._json], as_json=False)
            loaded = _accepted(
                list(trial), lambda part: _send(kernel, [trial[i] for i in part], as_json=as_json), set()
            )
            return {item: trial[item] for item in _echoed(kernel, loaded)}

        return in_sandbox(self._ruleset.devices, work)


def _as_listed(item: Item, as_json: bool) -> Item | None:
    # A statement that has no JSON is listed as a string, which the parser never takes.
    hopeless = as_json and item.kind == "rule" and any(isinstance(statement, str) for statement in item.json["expr"])
    # A `typeof` declaration never comes back whole, and nft 1.1.3 can abort when it lists what JSON made of one.
    hopeless |= as_json and item.kind in SET_KINDS and bool(re.search(r"\btypeof ", item.text))
    return None if hopeless else item


def _send(kernel: Kernel, items: list[Item], *, as_json: bool) -> None:
    steps = [Step("add", item) for item in items]
    if as_json:
        kernel.run(commands.as_json(steps))
    elif steps:
        kernel.run_text(commands.as_text(steps))


def _accepted(items: list[Item], send: Callable[[list[Item]], None], refused: set[str]) -> list[Item]:
    """Send as many of the items as load, and return those.

    Once one is refused, so are all of its shape: a thousand farms must not cost a thousand searches.
    """
    items = [item for item in items if not refused or _shape(item) not in refused]
    try:
        send(items)
    except NftError:
        if len(items) == 1:
            refused.add(_shape(items[0]))
            return []
        half = len(items) // 2
        return _accepted(items[:half], send, refused) + _accepted(items[half:], send, refused)
    return items


def _shape(item: Item) -> str:
    names = r'"[^"]*"|(?<=@)[\w/.-]+(?![\w,])|(?<=jump |goto )\S+|\b\d[\w.:]*'
    return f"{item.table} {item.kind} {item.name * (item.kind == 'element')} {re.sub(names, '', item.text)}"


def _echoed(kernel: Kernel, sent: list[Item]) -> set[Item]:
    by_table = defaultdict(list)
    for item in sent:
        by_table[item.table].append(item)
    return {
        item
        for table, items in by_table.items()
        for item in _faithful(items, read_table(kernel, table, with_elements=True))
    }


def _faithful(sent: list[Item], listed: Table) -> Iterator[Item]:
    """Yield the items that came back as they were."""
    rules = {name: iter(chain) for name, chain in listed.rules.items()}
    elements = {(e.name, e.identity): e for contents in listed.elements.values() for e in contents}
    for item in sent:
        if item.kind == "rule":
            echo = next(rules[item.name], None)
        elif item.kind == "element":
            echo = elements.get((item.name, item.identity))
        else:
            echo = listed.header if item.kind == "table" else listed.declarations.get(item.key)
        if echo and echo.identity == item.identity and _reads_alike(item, echo):
            yield item


def _reads_alike(item: Item, echo: Item) -> bool:
    """Compare what identities leave out: comments, counts that are carried over, parts of elements that JSON drops."""
    if item.kind == "element":
        # A live element's text was spelt from its JSON.
        return item.text in (echo.text, syntax.element_text(echo.json))
    if item.kind == "rule":
        return syntax.timeless(item.text) == syntax.timeless(echo.text)
    return syntax.with_devices(item.text, []) == syntax.with_devices(echo.text, [])
