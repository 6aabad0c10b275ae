"""The command line of ./benchmark."""

import argparse
import sys
import textwrap

from bench import charts, machine, page, tables
from bench.rows import Result, Row, take
from lab import LabError
from lab.site import CHECKOUT

_DOCS = CHECKOUT / "docs"
_EMULATED = "instructions"
_PARTS = {
    "packets": "CPU time a packet, against nftlb, the textbook rule and an ipset",
    "http": "connections a CPU second, against nftlb, iptables, HAProxy and nginx",
    "load": "least_conn and least_time with uneven servers, against HAProxy and nginx",
    "configure": "the time to load farms and to run site.yml",
    "agent": "the cost of checks, and the time from a verdict to the kernel",
    "growth": "everyday jobs at a usual size and at ten times that",
    _EMULATED: "against IPVS under QEMU; runs only when named, and holds on a busy machine",
}


def _parts_help() -> str:
    lines = ["parts, and the words of their rows:"]
    for part, purpose in _PARTS.items():
        words = sorted({word for row in tables.ROWS if row.table.part == part for word in row.words} - {part})
        lines += [f"  {part:14}{purpose}", textwrap.indent(textwrap.fill(" ".join(words), 80), " " * 18)]
    return "\n".join(lines)


def _selected(words: list[str]) -> list[Row]:
    parts = _PARTS.keys() & words or _PARTS.keys() - {_EMULATED}
    return [row for row in tables.ROWS if row.table.part in parts and row.words >= set(words) - _PARTS.keys()]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./benchmark",
        description="Measure the product beside its peers.",
        epilog=_parts_help(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "words", nargs="*", metavar="WORD", help="parts to run, and words that their rows must all have"
    )
    parser.add_argument(
        "--rounds", type=int, help="samples of each figure (by default 15 for packets, and 1 to 5 for the rest)"
    )
    parser.add_argument("--update-docs", action="store_true", help="also replace these rows in docs/performance.md")
    parser.add_argument("--redraw", action="store_true", help="measure nothing; rewrite that page from kept results")
    arguments = parser.parse_args()
    if not _selected(arguments.words):
        parser.error(f"no row has all of these words: {' '.join(arguments.words)}\n{_parts_help()}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def _publish(results: tables.Results) -> None:
    charts.draw_all(_DOCS / page.FOLDER, page.update(_DOCS, results))


def _benchmark(arguments: argparse.Namespace) -> None:
    if arguments.redraw:
        _publish({})
        return
    rows = _selected(arguments.words)
    results: dict[str, Result] = {}
    for method in dict.fromkeys(row.table.method for row in rows):
        these = [row for row in rows if row.table.method == method]
        fresh = take(method, these, arguments.rounds or method.rounds, machine.describe(these))
        for kind, group in tables.measured(fresh).items():
            print(tables.figures(kind, group, fresh), end="", flush=True)
        # At once, so that a later failure does not lose them.
        if arguments.update_docs:
            _publish(fresh)
        results |= fresh
    print(tables.targets(rows, results), end="")


if __name__ == "__main__":
    try:
        _benchmark(_arguments())
    except LabError as failure:
        sys.exit(f"benchmark: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
