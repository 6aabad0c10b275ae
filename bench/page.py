"""The performance page, whose last section is made from the results that are kept beside it."""

import json
from pathlib import Path

from bench import tables
from bench.rows import Result

_LAST_SECTION = "\n## Figures\n"
FOLDER = "performance"


def update(docs: Path, fresh: tables.Results) -> dict[str, Result]:
    """Replace these rows' results, keep the others, rewrite the figures, and give all results."""
    store, page = docs / FOLDER / "results.json", docs / "performance.md"
    known = {**json.loads(store.read_text()), **fresh}
    results = {row.key: known[row.key] for row in tables.ROWS if row.key in known}
    lines = ",".join(f"\n  {json.dumps(key)}: {json.dumps(result)}" for key, result in results.items())
    store.write_text(f"{{{lines}\n}}\n")
    page.write_text(page.read_text().partition(_LAST_SECTION)[0] + _LAST_SECTION + _figures(results))
    return results


def _figures(results: tables.Results) -> str:
    text = tables.targets(tables.ROWS, results) + tables.published(results)
    for kind, rows in tables.measured(results).items():
        text += tables.figures(kind, rows, results)
        text += f"\n![{kind.title}]({FOLDER}/{kind.chart}.svg)\n" if kind.chart else ""
    return text
