"""Lays YAML out as people do. The library spells every string, so none can become structure or a template."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache

import yaml

_WIDTH = 120


class Hex(int):
    """A number that reads best in hexadecimal."""


@cache
def _string(text: str) -> str:
    style = None if text.isprintable() else '"'
    listed = yaml.safe_dump([text], default_flow_style=True, default_style=style, allow_unicode=True, width=2**31)
    return ("!unsafe " if re.search(r"\{[{%#]|^#jinja2", text) else "") + listed.strip()[1:-1]


def flow(value: object) -> str:
    """On one line."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.3f}".rstrip("0").rstrip(".")
    if isinstance(value, int):
        return hex(value) if isinstance(value, Hex) else str(value)
    return _string(str(value))


def block(mapping: Mapping[str, object], indent: str = "") -> Iterator[str]:
    """A line for each key, and further ones for what is long or a list of mappings."""
    for key, value in mapping.items():
        head = f"{indent}{flow(key)}:"
        fits = len(line := f"{head} {flow(value)}") <= _WIDTH
        if isinstance(value, Mapping) and value and not (fits and indent):
            yield head
            yield from block(value, f"{indent}  ")
        elif isinstance(value, list) and (not fits or any(isinstance(item, Mapping) for item in value)):
            yield head
            for item in value:
                yield from _item(item, f"{indent}  ")
        else:
            yield line


def _item(item: object, indent: str) -> Iterator[str]:
    if len(line := f"{indent}- {flow(item)}") <= _WIDTH or not isinstance(item, Mapping):
        yield line
    else:
        first, *rest = block(item, f"{indent}  ")
        yield from (f"{indent}- {first.lstrip()}", *rest)


def one_line(text: str) -> str:
    """For a comment or a line of the report, which a line break in a name would end."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)
