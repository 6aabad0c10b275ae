"""Turn what libnftables lists into a Table.

No one listing is complete: JSON on nft 1.0.6 lacks devices, `typeof` and the dynamic flag, and both JSON and text
blur some rules. So an item's identity is made of its JSON, its text and, for a rule, its instructions.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from . import bytecode, syntax
from .kernel import Json, Kernel, NftError, TableId
from .model import SET_KINDS, Item, Table

_BLOCK = re.compile(r"^\t\S[^\n]* \{ # handle (\d+)\n(.*?)^\t\}$", re.MULTILINE | re.DOTALL)
_CHAIN_SETTINGS = re.compile(r'((?:\t\t(?:comment "[^"]*"|type .*)\n)*)')
_HANDLE = re.compile(r" # handle (\d+)$", re.MULTILINE)
_ELEMENTS = re.compile(r"^\t\telements = \{(.*)\}\n", re.MULTILINE | re.DOTALL)
_TABLE_SETTINGS = re.compile(r'.*\n((?:\t(?:comment "[^"]*"|flags .*)\n)*)')
_JSON_STATE = re.compile(
    r'"counter": \{"bytes": \d+, "packets": \d+\}|"used": \d+, "used_unit": "\w+", |"expires": \d+, '
    r'|"last": (?:null|\{"used": \d+\})|packets \d+ bytes \d+'
)
_ATTEMPTS = 3


class _TableChangedError(Exception):
    """The two listings are of different moments."""


def read_table(kernel: Kernel, table: TableId, *, with_elements: bool = False) -> Table:
    """List one table; without elements, the cost does not depend on the size of its sets."""
    for _ in range(_ATTEMPTS):
        try:
            return _parse(table, *kernel.listing(table, with_elements=with_elements), with_elements=with_elements)
        except _TableChangedError:
            continue
    raise NftError(f"table {' '.join(table)} keeps changing while it is read; is another program writing to it?")


def element(table: TableId, name: str, value: Any, text: str | None = None) -> Item:
    """Make the item for one JSON element."""
    return Item("element", table, name, value, text or syntax.element_text(value), _stateless(value))


def declaration(kind: str, table: TableId, body: Json, text: str) -> Item:
    """Make the item for a table or something declared in one. The kernel cannot change comments, so none counts."""
    body = {key: value for key, value in body.items() if key not in ("handle", "elem", "dev")}
    if kind in ("chain", "flowtable") and (devices := syntax.devices(text)):
        body["dev"] = devices[0] if len(devices) == 1 else devices
    state = {"counter": ("packets", "bytes"), "quota": ("used",)}.get(kind, ())
    settings = {key: value for key, value in body.items() if key not in ("comment", *state)}
    lines = syntax.stateless(syntax.with_devices(syntax.uncommented(text), [])).strip()
    return Item(kind, table, body["name"], body, text, (json.dumps(settings, sort_keys=True), lines))


def _parse(table_id: TableId, entries: list[Json], text: str, dump: str, *, with_elements: bool) -> Table:
    instructions = bytecode.by_handle(dump, table_id[1])
    blocks = {int(handle): body for handle, body in _BLOCK.findall(text)}
    listed = [(kind, body) for entry in entries for kind, body in entry.items() if kind != "metainfo"]
    rules = {body["handle"]: body for kind, body in listed if kind == "rule"}
    settings = _TABLE_SETTINGS.match(text)
    table = Table(declaration("table", table_id, listed[0][1], _dedent(settings[1] if settings else "")))
    for kind, body in listed[1:]:
        # Anonymous chains belong to the rule that holds them.
        if kind == "rule" or (body["handle"] not in blocks and body["name"].startswith("__chain")):
            continue
        if body["handle"] not in blocks:
            raise _TableChangedError
        name, block = body["name"], blocks[body["handle"]]
        if kind == "chain":
            _, block, contents = _CHAIN_SETTINGS.split(block, maxsplit=1)
            table.rules[name] = list(_rules(table_id, name, contents, rules, instructions))
        elif kind in SET_KINDS and with_elements:
            table.elements[name] = _elements(table_id, body, block)
            block = _ELEMENTS.sub("", block)
        item = declaration(kind, table_id, body, _dedent(block))
        table.declarations[item.key] = item
    return table


def _rules(
    table: TableId, chain: str, block: str, bodies: dict[int, Json], instructions: dict[int, str]
) -> Iterator[Item]:
    lines: list[str] = []
    position = 0
    for line in block.splitlines():
        lines.append(line)
        # A rule with an anonymous chain spans lines, and those of the inner rules are indented further.
        if line.startswith("\t\t\t") or not _HANDLE.search(line):
            continue
        written = "\n".join(lines).strip()
        handles = [int(handle) for handle in _HANDLE.findall(written)]
        if handles[-1] not in bodies:
            raise _TableChangedError
        body = {key: value for key, value in bodies[handles[-1]].items() if key != "handle"}
        text = _HANDLE.sub("", written)
        code = bytecode.meaning("".join(instructions[handle] for handle in handles))
        identity = (_stateless([body["expr"], body.get("comment")]), syntax.stateless(text), code)
        yield Item("rule", table, chain, body, text, identity, handles[-1], position)
        lines, position = [], position + 1


def _elements(table: TableId, body: Json, block: str) -> list[Item]:
    found = _ELEMENTS.search(block)
    # Both listings are sorted alike. The text is kept because JSON rounds times and drops some statements.
    texts = syntax.split(found[1], ",") if found else []
    values = body.get("elem", [])
    if len(texts) != len(values):
        return [element(table, body["name"], value) for value in values]
    return [
        element(table, body["name"], _unexpired(value), syntax.timeless(text))
        for value, text in zip(values, texts)  # noqa: B905 - hosts may run Python 3.9
    ]


def _unexpired(value: Any) -> Any:
    """Drop the time left, which in a sandbox only says how long the listing took."""
    syntax.element_options(value).pop("expires", None)
    return value


def _stateless(value: Any) -> str:
    return _JSON_STATE.sub("", json.dumps(value, sort_keys=True))


def _dedent(block: str) -> str:
    return "\n".join(line.strip() for line in block.strip().splitlines())
