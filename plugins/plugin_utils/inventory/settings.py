"""Reads a mapping against a table of its keys."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .faults import Faults, shown, suggest


@dataclass(frozen=True)
class Key:
    parser: Callable[[object], object]
    default: object = None
    required_like: str | None = None  # an example, for a key that must be given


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
