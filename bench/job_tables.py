"""Which times to configure are compared with which, and their table."""

import random
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from bench import jobs
from bench.jobs import Cost, Job
from bench.report import figure, progress, ratio, table

ROUNDS = 3


class Step(NamedTuple):
    """A timed part of a job."""

    title: str
    job: Job
    name: str


@dataclass(frozen=True)
class Row:
    """The product against something else."""

    words: frozenset[str]
    ours: Step
    other: Step


_NFTLB = Step("nftlb loads 300 farms", jobs.LOAD_NFTLB, "load")
_PING = Step("A playbook of one ping", jobs.SMALL_SITE, "ping")
_SMALL, _LARGE = frozenset({"configure", "site", "small"}), frozenset({"configure", "site", "large"})

ROWS = [
    Row(frozenset({"configure", "load"}), Step("The host loads 300 farms", jobs.LOAD_PRODUCT, "load"), _NFTLB),
    Row(_LARGE, Step("site.yml, 1,000 farms", jobs.LARGE_SITE, "run"), _NFTLB),
    Row(_LARGE, Step("Its rerun", jobs.LARGE_SITE, "rerun"), _NFTLB),
    Row(_SMALL, Step("site.yml, one farm", jobs.SMALL_SITE, "run"), _PING),
    Row(_SMALL, Step("Its rerun", jobs.SMALL_SITE, "rerun"), _PING),
]


def report(rows: list[Row], rounds: int) -> str:
    """Measure these rows and give their table."""
    wanted = list(dict.fromkeys(step.job for row in rows for step in (row.ours, row.other)))
    costs: dict[tuple[Job, str], list[Cost]] = defaultdict(list)
    for number in range(1, rounds + 1):
        for job in random.sample(wanted, len(wanted)):
            progress(f"Round {number} of {rounds}: configuring {job.balancer}")
            for name, cost in jobs.perform(job).items():
                costs[job, name].append(cost)

    def columns(step: Step) -> list[tuple[float, ...]]:
        return list(zip(*costs[step.job, step.name], strict=True))

    def figures(step: Step) -> list[str]:
        return [figure(column, 2) for column in columns(step)]

    lines = []
    for other in dict.fromkeys(row.other for row in rows):
        lines.append([f"**{other.title}**", *figures(other), "", ""])
        steps = [row.ours for row in rows if row.other == other]
        lines += [[step.title, *figures(step), *map(ratio, columns(step), columns(other))] for step in steps]
    header = ["Job", "Seconds", "CPU seconds", "Ratio to the bold row", "Ratio of CPU"]
    return table(f"Configuring, {rounds} rounds" if rounds > 1 else "Configuring, once", header, lines)
