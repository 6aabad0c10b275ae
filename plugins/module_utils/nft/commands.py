"""Spell steps as libnftables JSON or as nft syntax."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby

from . import syntax
from .diff import Step
from .kernel import Json, NftError
from .model import Item


def as_json(steps: Iterable[Step]) -> list[Json]:
    commands: list[Json] = []
    for step, items in _runs(steps):
        item = step.item
        family, table = item.table
        target: Json = {"family": family, "table": table, "name": item.name}
        if item.kind == "element":
            body = target | {"elem": [syntax.element_key(e.json) if step.verb == "delete" else e.json for e in items]}
        elif step.verb in ("add", "update"):
            body = item.json | ({"handle": step.before} if step.before else {})
        elif item.kind == "rule":
            body = {"family": family, "table": table, "chain": item.name, "handle": item.handle}
        else:
            body = {"family": family, "name": table} if item.kind == "table" else target
        commands.append({_verb(step): {item.kind: body}})
    return commands


def as_text(steps: Iterable[Step]) -> str:
    lines = []
    for step, items in _runs(steps):
        item = step.item
        command = f"{_verb(step)} {item.kind} {' '.join(item.table)}" + f" {item.name}" * (item.kind != "table")
        if item.kind == "element":
            deleting = step.verb == "delete"
            texts = (syntax.element_text(syntax.element_key(e.json)) if deleting else e.text for e in items)
            command += _braced(texts)
        elif item.kind == "rule" and step.verb == "delete":
            command += f" handle {item.handle}"
        elif item.kind == "rule":
            command += f" handle {step.before}" * bool(step.before) + f" {item.text}"
        elif step.verb in ("add", "update") and item.text:
            command += " { " + "; ".join(line.rstrip(";") for line in syntax.split(item.text, "\n")) + "; }"
        lines.append(command)
    return "\n".join(lines)


def element_commands_as_text(commands: Iterable[Json]) -> str:
    """Spell a caller's JSON commands, which add or delete elements or flush sets."""
    lines = []
    for command in commands:
        ((verb, operand),) = command.items()
        ((kind, body),) = operand.items()
        if kind != "element" and (verb, kind) not in (("flush", "set"), ("flush", "map")):
            raise NftError(f"`{verb} {kind}` cannot join a change; only commands on elements can")
        line = f"{verb} {kind} {body['family']} {body['table']} {body['name']}"
        if kind == "element":
            elements = body["elem"] if isinstance(body["elem"], list) else [body["elem"]]
            line += _braced(map(syntax.element_text, elements))
        lines.append(line)
    return "\n".join(lines)


def _braced(elements: Iterable[str]) -> str:
    """Give each element a line, so that an error quotes only the one at fault."""
    return " { " + ",\n\t".join(elements) + " }"


def _verb(step: Step) -> str:
    return "insert" if step.before else {"update": "add"}.get(step.verb, step.verb)


def _runs(steps: Iterable[Step]) -> Iterator[tuple[Step, list[Item]]]:
    """Join neighbouring steps on the elements of one set, as a command for each would be slow."""

    def run(step: Step) -> object:
        return (step.verb, step.item.table, step.item.name) if step.item.kind == "element" else step

    for _, group in groupby(steps, run):
        members = list(group)
        yield members[0], [step.item for step in members]
