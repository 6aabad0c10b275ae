"""What a value may look like. The parsers decide; the reference and the editors' schema are written from these."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .settings import Key


class Whole(NamedTuple):
    lowest: int
    highest: int


class Duration(NamedTuple):
    shortest: float
    longest: float


class Flag(NamedTuple):
    """True or false."""

    otherwise: Shape | None = None  # what may stand in place of true


class Words(NamedTuple):
    """One of these, in capitals or not."""

    options: tuple[str, ...]


class Text(NamedTuple):
    phrase: str
    pattern: str = r"[\s\S]*"  # all that the parser takes fits it, so it may be wider
    may_be_a_number: bool = True


class Several(NamedTuple):
    """A list, one item, or items apart by commas."""

    item: Shape


class Listed(NamedTuple):
    """A list, or one item."""

    item: Shape


class Keyed(NamedTuple):
    """A mapping whose keys the user chooses."""

    phrase: str
    item: Shape


class Table(NamedTuple):
    """A mapping with these keys."""

    name: str
    keys: Mapping[str, Key]


class Typed(NamedTuple):
    """A mapping whose `type` tells its keys."""

    name: str
    tables: Mapping[str, Mapping[str, Key]]
    implied: tuple[str, ...]  # without `type`, it has the keys of one of these


class Either(NamedTuple):
    first: Shape
    second: Shape


Shape = Whole | Duration | Flag | Words | Text | Several | Listed | Keyed | Table | Typed | Either
