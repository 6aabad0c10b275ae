"""Samples as Markdown."""

import statistics
import sys
from collections.abc import Iterable, Sequence


def figure(samples: Sequence[float], digits: int = 0) -> str:
    """Give the median, and half the distance between the quartiles."""
    text = f"{statistics.median(samples):,.{digits}f}"
    if len(samples) < 2:
        return text
    lower, _, upper = statistics.quantiles(samples, method="inclusive")
    return f"{text} ± {(upper - lower) / 2:,.{digits}f}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Make a titled table that also reads well in a terminal, without its empty columns. Without rows there is none."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    if not columns:
        return ""
    widths = [max(map(len, column)) for column in columns]
    lines = list(zip(*columns, strict=True))
    lines.insert(1, tuple("-" * width for width in widths))
    body = "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
    return f"\n### {title}\n\n{body}"


def progress(text: str) -> None:
    """Tell what is going on, apart from the tables."""
    print(f"==> {text}", file=sys.stderr, flush=True)
