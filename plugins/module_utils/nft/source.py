"""The ruleset in its author's words.

nft alone decides what a source means. What is read here are hints, which the kernel checks before they count:
the devices that need stand-ins, and the original wording of anything whose listing cannot be loaded again.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from .kernel import Json, Kernel, NftError, TableId
from .syntax import TABLE_NAME, split

_TABLE = re.compile(rf"(?:add\s+|create\s+)?table\s+{TABLE_NAME}\s*\{{(.*)\}}", re.DOTALL)
_RULE = re.compile(rf"(?:add\s+)?rule\s+{TABLE_NAME}\s+(\S+)\s+(.*)", re.DOTALL)
_BLOCK = re.compile(r"((?:ct\s+)?\w+)\s+(\S+?)\s*\{(.*)\}", re.DOTALL)
_CHAIN_SETTING = re.compile(r"(type|policy|comment|flags|devices)\b")
_VARIABLE = re.compile(r'"[^"]*"|^\s*(?:re)?define\s+(\w+)\s*=\s*(\{[^}]*\}|[^\n;]*)|\$(\w+)', re.MULTILINE)
_DEVICE = re.compile(r'\b(?:iif|oif|devices?|(?:fwd|dup)\s+to)\b\s*(?:[!=]?=|v?map\b)?\s*(\{[^}]*\}|"[^"]*"|[\w.-]+)')
_WORD = re.compile(r'"([^"\n]*)"|([\w.@-]+)')
_MAX_INCLUDE_DEPTH = 16

_Part = tuple[TableId, str, str, Any]


class Source:
    """A ruleset in nft syntax or libnftables JSON. ``include_dir`` is searched for relative includes."""

    def __init__(self, content: str | Json, include_dir: str | None = None) -> None:
        self._include_dir = include_dir
        if isinstance(content, str) and content.lstrip().startswith("{"):
            try:
                content = json.loads(content)
            except json.JSONDecodeError as error:
                line = error.doc.split("\n")[error.lineno - 1][max(0, error.colno - 80) : error.colno + 40]
                raise NftError(f"line {error.lineno}: invalid JSON: {error.msg}\n{line}") from error
        self._text = content if isinstance(content, str) else ""
        commands = [] if isinstance(content, str) else content.get("nftables")
        if not isinstance(commands, list) or not all(isinstance(command, dict) for command in commands):
            raise NftError('a JSON ruleset must have the form {"nftables": [{...}, ...]}')
        if "\0" in self._text:
            raise NftError("the ruleset holds a NUL character, at which nft would stop reading")
        self.commands: list[Json] = commands

    def load(self, kernel: Kernel) -> None:
        """Run the source as it stands. It may flush the ruleset, so this is only ever for a sandbox."""
        if self.commands:
            kernel.run(self.commands)
        else:
            kernel.run_text(self._text, include_dir=self._include_dir)

    def words(self) -> set[str]:
        """Return every word, since any may be the name of a device."""
        return _words(self._expanded or json.dumps(self.commands))

    def device_words(self) -> set[str]:
        """Return the words that stand where a device's name or index is expected."""
        places = _DEVICE.findall(self._expanded) + [json.dumps(place) for place in _json_devices(self.commands)]
        return _words(" ".join(places))

    def rule(self, table: TableId, chain: str, position: int) -> str | Json | None:
        """Return what the author seems to have written for a rule."""
        rules = self._written[table, "rule", chain]
        return rules[position] if position < len(rules) else None

    def declaration(self, table: TableId, kind: str, name: str) -> str | Json | None:
        """Return what the author seems to have written for a declaration, without its rules or elements."""
        return next(iter(self._written[table, kind, name]), None)

    def json_table_flags(self, table: TableId) -> bool:
        """Say whether a JSON source gives a table any flags."""
        bodies = (command.get("add", command).get("table", {}) for command in self.commands)
        return any(body.get("flags") for body in bodies if (body.get("family"), body.get("name")) == table)

    @cached_property
    def _expanded(self) -> str:
        variables: dict[str, str] = {}

        def substitute(found: re.Match[str]) -> str:
            if found[1]:
                variables[found[1]] = _VARIABLE.sub(substitute, found[2]).strip()
                return ""
            return variables.get(found[3], found[0])

        text = self._inline(self._text, 0)
        return _VARIABLE.sub(substitute, text) if "$" in text else text

    def _inline(self, text: str, depth: int) -> str:
        def replace(found: re.Match[str]) -> str:
            if found[1] and depth < _MAX_INCLUDE_DEPTH:
                return "\n".join(self._inline(included, depth + 1) for included in self._read(found[1]))
            return found[2] or " "

        return re.sub(r'\binclude\s+"([^"]+)"|("[^"]*")|#[^\n]*|\\\n', replace, text)

    def _read(self, pattern: str) -> list[str]:
        for directory in (self._include_dir or ".", ".", "/etc"):
            path = Path(directory, pattern).resolve()
            try:
                files = sorted(Path("/").glob(str(path.relative_to("/"))))
                if files:
                    return [file.read_text(errors="replace") for file in files if file.is_file()]
            except (OSError, ValueError):
                break  # nft reports it, with the line
        return []

    @cached_property
    def _written(self) -> dict[tuple[TableId, str, str], list[str | Json]]:
        written: dict[tuple[TableId, str, str], list[str | Json]] = defaultdict(list)
        for table, kind, name, wording in _json_parts(self.commands) if self.commands else _text_parts(self._expanded):
            written[table, kind, name].append(wording)
        return written


def _words(text: str) -> set[str]:
    return {quoted or bare for quoted, bare in _WORD.findall(text)}


def _text_parts(text: str) -> Iterator[_Part]:
    for command in split(text, ";\n"):
        if rule := _RULE.fullmatch(command):
            yield (rule[1] or "ip", rule[2]), "rule", rule[3], rule[4]
        elif found := _TABLE.fullmatch(command):
            table = (found[1] or "ip", found[2])
            for block in filter(None, map(_BLOCK.fullmatch, split(found[3], ";\n"))):
                kind, name, lines = block[1], block[2], split(block[3], ";\n")
                if kind == "chain":
                    yield from ((table, "rule", name, line) for line in lines if not _CHAIN_SETTING.match(line))
                    lines = list(filter(_CHAIN_SETTING.match, lines))
                yield table, kind, name, "\n".join(line for line in lines if not line.startswith("elements"))


def _json_parts(commands: list[Json]) -> Iterator[_Part]:
    for command in commands:
        for kind, body in command.get("add", command).items():
            if isinstance(body, dict) and "table" in body:
                wording = {key: value for key, value in body.items() if key not in ("handle", "index", "elem")}
                yield (body["family"], body["table"]), kind, body.get("chain") or body.get("name", ""), wording


def _json_devices(node: Any) -> Iterator[Any]:
    if isinstance(node, dict):
        if "dev" in node:
            yield node["dev"]
        if node.get("left") in ({"meta": {"key": "iif"}}, {"meta": {"key": "oif"}}):
            right = node.get("right")
            yield right.get("set") if isinstance(right, dict) else right
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _json_devices(child)
