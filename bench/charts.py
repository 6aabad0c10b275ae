"""The charts of the performance page."""

import importlib
import statistics
from collections.abc import Sequence
from pathlib import Path

from bench import tables
from bench.rows import Row, Table

# Text stays text, and the same results give the same file.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "nftfarm", "axes.spines.top": False, "axes.spines.right": False}
_BAR = 0.4


def draw_all(folder: Path, results: tables.Results) -> None:
    """Draw each table that has a chart and results."""
    for kind, rows in tables.measured(results).items():
        if kind.chart:
            _draw(folder / f"{kind.chart}.svg", kind, rows, results)


def _draw(path: Path, kind: Table, rows: Sequence[Row], results: tables.Results) -> None:
    # Only ./benchmark installs it, and only --update-docs needs it.
    pyplot = importlib.import_module("matplotlib.pyplot")
    sides = (
        ("nftfarm", [results[row.key]["ours"] for row in rows], -_BAR / 2, "#0072b2"),
        ("the other", [results[row.key]["other"] for row in rows], _BAR / 2, "#e69f00"),
    )
    with pyplot.rc_context(_STYLE):
        figure, axes = pyplot.subplots(figsize=(10, 1.5 + 0.45 * len(rows)), layout="constrained")
        for label, samples, shift, colour in sides:
            places, medians = [index + shift for index in range(len(rows))], list(map(statistics.median, samples))
            bars = axes.barh(places, medians, _BAR, label=label, color=colour)
            axes.bar_label(bars, fmt=f"{{:,.{kind.digits}f}}", padding=3, fontsize=8)
        axes.set_yticks(range(len(rows)), [f"{row.title}\nagainst {row.against}".replace("`", "") for row in rows])
        axes.set(title=kind.title, xlabel=kind.unit, ylim=(len(rows) - 0.5, -0.5))
        axes.margins(x=0.1)
        figure.legend(loc="outside lower right", ncols=2, frameon=False)
        figure.savefig(path, metadata={"Date": None})
        pyplot.close(figure)
