"""The command line of ./benchmark."""

import argparse
import sys

from bench import job_tables, machine, packet_tables
from lab import LabError
from lab.site import CHECKOUT

# Each part has ROWS, which have words to select them by, its usual ROUNDS, and report().
_PARTS = (packet_tables, job_tables)
_PAGE = CHECKOUT / "docs/performance.md"
_LAST_SECTION = "\n## Figures\n\n"


def _arguments() -> argparse.Namespace:
    known = ", ".join(sorted({word for part in _PARTS for row in part.ROWS for word in row.words}))
    parser = argparse.ArgumentParser(prog="./benchmark", description="Measure the product beside its peers.")
    parser.add_argument("words", nargs="*", metavar="WORD", help=f"only the rows with all of these: {known}")
    parser.add_argument("--rounds", type=int, help="samples of each figure")
    parser.add_argument("--update-docs", action="store_true", help="also put the tables into docs/performance.md")
    arguments = parser.parse_args()
    if not any(row.words >= set(arguments.words) for part in _PARTS for row in part.ROWS):
        parser.error(f"no row has all of these words: {' '.join(arguments.words)}; choose fewer, from {known}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.update_docs and arguments.words:
        parser.error("--update-docs replaces every table, so it takes no words")
    return arguments


def _benchmark(arguments: argparse.Namespace) -> None:
    text = machine.describe()
    print(text, end="", flush=True)
    for part in _PARTS:
        if rows := [row for row in part.ROWS if row.words >= set(arguments.words)]:
            tables = part.report(rows, arguments.rounds or part.ROUNDS)
            print(tables, end="", flush=True)
            text += tables
    if arguments.update_docs:
        _PAGE.write_text(_PAGE.read_text().partition(_LAST_SECTION)[0] + _LAST_SECTION + text)


if __name__ == "__main__":
    try:
        _benchmark(_arguments())
    except LabError as failure:
        sys.exit(f"benchmark: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
