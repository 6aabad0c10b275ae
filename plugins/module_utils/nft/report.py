"""Show tables, or the parts of them that differ, as an operator would write them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from . import syntax
from .diff import Step
from .model import SET_KINDS, Item, Key, Table


def render(items: Iterable[Item]) -> str:
    """Write one table in nft syntax. Its header comes first, and each declaration before its contents."""
    header, *rest = items
    blocks: dict[Key, list[Item]] = {}
    for item in rest:
        blocks.setdefault(item.key, []).append(item)
    lines = [f"table {' '.join(header.table)} {{", *(f"\t{line}" for line in syntax.split(header.text, "\n"))]
    for declaration, *contents in blocks.values():
        lines += [f"\t{declaration.kind} {declaration.name} {{", *_body(declaration, contents), "\t}"]
    return "\n".join(lines) + "\n}\n"


def _body(declaration: Item, contents: list[Item]) -> Iterator[str]:
    yield from (f"\t\t{line}" for line in syntax.split(declaration.text, "\n"))
    if contents and contents[0].kind == "element":
        yield from ("\t\telements = {", *(f"\t\t\t{item.text}," for item in contents), "\t\t}")
    else:
        yield from (f"\t\t{item.text}" for item in contents)


def difference(live: Table | None, desired: Table | None, steps: list[Step]) -> tuple[str, str]:
    """Write both sides of the declarations that the steps touch; of a set's elements, only those that differ."""
    touched = sorted({step.item.key for step in steps})
    if live is None or desired is None:
        before, after = (render(table.items()) if table else "" for table in (live, desired))
    else:
        staying = _staying(live, steps)
        before = render(item for item in _side(live, desired, touched) if item not in staying)
        after = render(_side(desired, live, touched))
    return syntax.stateless(before), syntax.stateless(after)


def _staying(live: Table, steps: list[Step]) -> set[Item]:
    """Return the live elements that stay: in a dynamic set those include undeclared ones."""
    removed = {step.item for step in steps if step.verb == "delete"}
    cleared = {step.item.key for step in steps if step.verb in ("delete", "flush") and step.item.kind in SET_KINDS}
    cleared -= {step.item.key for step in steps if step.learnt}
    return {item for item in live.items() if item.kind == "element" and item not in removed and item.key not in cleared}


def _side(table: Table, other: Table, touched: list[Key]) -> Iterator[Item]:
    yield table.header
    for key in touched:
        if key in table.declarations:
            yield table.declarations[key]
            space, name = key
            if space == "chain":
                yield from table.rules[name]
            elif space == "set":
                shared = {item.identity for item in other.elements.get(name, [])}
                yield from (item for item in table.elements.get(name, []) if item.identity not in shared)
