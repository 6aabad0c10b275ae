"""Samples as Markdown."""

import statistics
import sys
from collections.abc import Iterable, Sequence

Samples = Sequence[float]


def figure(samples: Samples, digits: int = 0) -> str:
    """Give the median, and half the distance between the quartiles."""
    text = f"{statistics.median(samples):.{digits}f}"
    if len(samples) < 2:
        return text
    lower, _, upper = statistics.quantiles(samples, method="inclusive")
    return f"{text} ± {(upper - lower) / 2:.{digits}f}"


def ratio(ours: Samples, theirs: Samples) -> str:
    """Divide round by round, so that whatever slowed a whole round cancels out."""
    return figure([one / other for one, other in zip(ours, theirs, strict=True)], 2)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Make a titled table that also reads well in a terminal. Without rows there is none."""
    lines = [header, *rows]
    if len(lines) == 1:
        return ""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    body = "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
    return f"\n### {title}\n\n{body}"


def progress(text: str) -> None:
    """Tell what is going on, apart from the tables."""
    print(f"==> {text}", file=sys.stderr, flush=True)
