"""Shapes and defaults in words, as Markdown."""

import re
from typing import assert_never

from ansible_collections.nftfarm.lb.plugins.plugin_utils.inventory import shapes
from ansible_collections.nftfarm.lb.plugins.plugin_utils.inventory.settings import Key

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def values_of(shape: shapes.Shape) -> str:
    return ", ".join(dict.fromkeys(_alternatives(shape)))


def _alternatives(shape: shapes.Shape) -> list[str]:
    match shape:
        case shapes.Whole(lowest, highest):
            return [f"{lowest} to {highest}"]
        case shapes.Duration(shortest, longest):
            return [f"`{_duration(shortest)}` to `{_duration(longest)}`"]
        case shapes.Flag(otherwise):
            return ["`true`", "`false`", *(_alternatives(otherwise) if otherwise else [])]
        case shapes.Words(options):
            return [f"`{option}`" for option in options]
        case shapes.Text(phrase) | shapes.Keyed(phrase):
            return [phrase]
        case shapes.Several(item) | shapes.Listed(item):
            return [*_alternatives(item), "a list of these"]
        case shapes.Table(name) | shapes.Typed(name):
            return [f"[a mapping](reference.md#{name})"]
        case shapes.Either(first, second):
            return [*_alternatives(first), *_alternatives(second)]
        case _:
            assert_never(shape)


def default_of(key: Key) -> str:
    default = key.default
    if key.required_like:
        return "required"
    if key.unless_given is not None:
        return key.unless_given
    if isinstance(default, float):
        return f"`{_duration(default)}`"
    if isinstance(default, bool):
        return f"`{str(default).lower()}`"
    if isinstance(default, tuple):
        return ", ".join(f"`{item}`" for item in default)
    return "" if default in (None, {}) else str(default) if isinstance(default, int) else f"`{default}`"


def sentences(key: Key) -> list[str]:
    """For readers outside docs/, where no link would lead anywhere."""
    default = "" if key.required_like else default_of(key)
    pages = dict.fromkeys(re.findall(r"\]\((\w+\.md)", key.about))
    found = [key.about, *([f"Default: {default}."] if default else []), *(f"See `docs/{page}`." for page in pages)]
    return [without_links(sentence) for sentence in found]


def without_links(text: str) -> str:
    return re.sub(r"\[([^\[\]]+)\]\([^)]+\)", r"\1", text)


def _duration(seconds: float) -> str:
    whole = (f"{seconds // size:.0f}{unit}" for unit, size in _UNITS.items() if seconds and not seconds % size)
    return next(whole, f"{seconds * 1000:.0f}ms" if seconds else "0")
