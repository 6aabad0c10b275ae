"""A row compares the product with something else. Its samples are all that is kept; every figure is worked out anew."""

import operator
import statistics
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

_RELATIONS = {"at most": operator.le, "at least": operator.ge, "below": operator.lt}


class Result(TypedDict):
    """A row's samples, one of each kind a round, and where they were taken."""

    ours: list[float]
    other: list[float]
    floor: list[float]
    machine: str


class Method(NamedTuple):
    """A way to sample things of one kind."""

    measure: Callable[[Collection[Any], int], dict[Any, list[float]]]
    rounds: int


class Table(NamedTuple):
    """Rows that share a unit."""

    part: str
    title: str
    unit: str
    method: Method
    digits: int = 0
    chart: str = ""


class Target(NamedTuple):
    """A bound on one of a row's quantities."""

    relation: str
    bound: float
    quantity: str = "ratio"

    def is_met(self, result: Result) -> bool:
        """Judge by the median."""
        return bool(_RELATIONS[self.relation](statistics.median(quantity(result, self.quantity)), self.bound))


@dataclass(frozen=True)
class Row:
    """What its table's method samples for the product, for the other side and for bare forwarding."""

    table: Table
    title: str
    selectors: str
    ours: Hashable
    against: str = ""
    other: Hashable = None
    floor: Hashable = None
    target: Target | None = None

    @property
    def words(self) -> set[str]:
        """What selects it on the command line."""
        return {self.table.part, *self.selectors.split()}

    @property
    def key(self) -> str:
        """Its name among the results."""
        return f"{self.table.title} | {self.title} | {self.against}"


def quantity(result: Result, name: str) -> list[float]:
    """Give the "figure", the "ratio" or the "ratio of added cost". Dividing within a round cancels what slowed it."""
    if name == "figure":
        return result["ours"]
    floors = result["floor"] if name == "ratio of added cost" else [0] * len(result["ours"])
    return [(a - floor) / (b - floor) for a, b, floor in zip(result["ours"], result["other"], floors, strict=True)]


def take(method: Method, rows: Sequence[Row], rounds: int, machine: str) -> dict[str, Result]:
    """Measure rows of one method together, and whatever several of them share only once."""
    wanted = dict.fromkeys(subject for row in rows for subject in (row.ours, row.other, row.floor) if subject)
    samples: dict[Hashable, list[float]] = {None: [], **method.measure(wanted, rounds)}
    kept = {subject: [float(f"{value:.5g}") for value in values] for subject, values in samples.items()}
    return {
        row.key: Result(ours=kept[row.ours], other=kept[row.other], floor=kept[row.floor], machine=machine)
        for row in rows
    }
