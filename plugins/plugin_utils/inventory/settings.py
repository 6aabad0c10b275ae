"""Reads a mapping against a table of its keys."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, TypeVar

from .faults import Faults, shown, suggest
from .shapes import Shape

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Parser(Generic[T_co]):
    shape: Shape
    parse: Callable[[object], T_co]

    def __call__(self, value: object) -> T_co:
        return self.parse(value)


def shaped(shape: Shape) -> Callable[[Callable[[object], T_co]], Parser[T_co]]:
    return lambda parse: Parser(shape, parse)


@dataclass(frozen=True)
class Key:
    """After a change to any, `python -m reference` writes the reference and the schema again."""

    parser: Parser[object]
    default: object = None
    required_like: str | None = None  # an example, for a key that must be given
    _: KW_ONLY
    about: str  # in Markdown, with links from docs/
    unless_given: str | None = None  # the default in words, where its value does not tell


def read_settings(where: str, given: object, keys: Mapping[str, Key], faults: Faults) -> dict[str, Any]:
    """Every key's value or default. A key whose value is bad is reported and left out."""
    if not isinstance(given, Mapping):
        example = ", ".join(f"{name}: {key.required_like}" for name, key in keys.items() if key.required_like)
        faults.add(where, f"{shown(given)} is not a mapping; write it like {{{example}}}")
        return {}
    for name in given:
        if name not in keys:
            faults.add(f"{where}.{name}", f"unknown key, set to {shown(given[name])}; {suggest(str(name), keys)}")
    settings = {}
    for name, key in keys.items():
        if name in given:
            value = faults.parse(f"{where}.{name}", key.parser, given[name])
            if value is not None:
                settings[name] = value
        elif key.required_like:
            faults.add(f"{where}.{name}", f"is missing; add it, like {name}: {key.required_like}")
        else:
            settings[name] = key.default
    return settings
