"""Collects everything that is wrong, so that one run reports all of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")

MOST_LISTED = 200


class BadValueError(ValueError):
    """One or more complaints about a value; each names the value and the cure."""


class RefusedError(Exception):
    def __init__(self, faults: list[str]) -> None:
        count = "1 fault" if len(faults) == 1 else f"{len(faults)} faults"
        lines = [f"- {fault}" for fault in faults[:MOST_LISTED]]
        if len(faults) > MOST_LISTED:
            lines.append(f"- and {len(faults) - MOST_LISTED} more")
        self.heading, self.listing = f"Refused, with {count}", "".join(f"{line}\n" for line in lines)
        super().__init__(f"{self.heading}:\n{self.listing.rstrip()}")
        self.faults = faults


class Faults:
    def __init__(self) -> None:
        self._faults: dict[str, None] = {}
        self._warnings: dict[str, None] = {}

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self._warnings)

    def add(self, where: str, message: str) -> None:
        self._faults[f"{where}: {message}"] = None

    def warn(self, where: str, message: str) -> None:
        self._warnings[f"{where}: {message}"] = None

    def parse(self, where: str, parser: Callable[[object], T], value: object) -> T | None:
        try:
            return parser(value)
        except BadValueError as error:
            for message in error.args:
                self.add(where, message)
            return None

    def refuse_if_any(self) -> None:
        if self._faults:
            raise RefusedError(list(self._faults))


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(get_close_matches(word.lower(), list(known), n=1, cutoff=cutoff)), None)


def suggest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    if match := nearest(word, known):
        return f"did you mean {match}?"
    return f"use one of {', '.join(known[:30])}"


def shown(value: object) -> str:
    text = "nothing" if value is None else repr(value)
    return text if len(text) <= 100 else text[:97] + "..."
