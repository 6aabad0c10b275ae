"""Says what became of each setting."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from .draft import Migration
from .source import Outcome, Place, Setting
from .yaml_text import one_line

_UNKNOWN = "it is not known here, or has no counterpart"


class Entry(NamedTuple):
    place: Place
    outcome: Outcome
    setting: str
    reason: str
    # False for what is lost only because its block is.
    is_cause: bool = True

    def __str__(self) -> str:
        reason = f" -> {self.reason}" if self.reason else ""
        return one_line(f"{self.place}: {self.outcome.name.lower()}: {self.setting}{reason}")


def entries(root: Setting) -> list[Entry]:
    """In the order of the files. A default is reported on the line of its block."""
    found = (entry for child in root.children for entry in _entries(child, None))
    return sorted(found, key=lambda entry: (entry.place.file != root.place.file, entry.place))


def _entries(setting: Setting, lost_with: Setting | None) -> Iterator[Entry]:
    outcome, reason = setting.outcome or Outcome.UNSUPPORTED, "; ".join(setting.reasons)
    if lost_with and not setting.is_refused:
        outcome, reason = Outcome.UNSUPPORTED, f"with {lost_with.name} of line {lost_with.place.line}"
    elif not setting.outcome:
        reason = _UNKNOWN
    elif setting.remark and not setting.is_refused:
        outcome, reason = Outcome.APPROXIMATED, "; ".join((*setting.reasons, setting.remark))
    label = setting.spelling or " ".join((setting.name, *(setting.words if setting.shows_words else ())))
    if setting.is_default:
        if setting.reasons and not lost_with:
            yield Entry(setting.place, outcome, f"{label.strip()} (by default)", reason)
    # A lone word in a block that is not understood may be a password that has slipped to the next line.
    elif not (lost_with and lost_with.name in ("authentication", "SSL") and not setting.words):
        yield Entry(setting.place, outcome, label, reason, not lost_with or setting.is_refused)
    for child in setting.children:
        yield from _entries(child, lost_with or (setting if outcome is Outcome.UNSUPPORTED else None))


def counts(found: list[Entry]) -> dict[str, int]:
    counted = Counter(entry.outcome for entry in found)
    return {outcome.name.lower(): counted[outcome] for outcome in Outcome}


def text(migration: Migration, found: list[Entry]) -> str:
    sections = {
        "Before you run site.yml": [f"- {one_line(task)}" for task in migration.tasks],
        "Differences that no setting stands for": [f"- {difference}" for difference in migration.differences],
    }
    for outcome in reversed(Outcome):
        sections[outcome.name.capitalize()] = [str(entry) for entry in found if entry.outcome is outcome]
    lines = [one_line(f"Converted from {migration.root.place.file} ({migration.software}).")]
    for title, items in sections.items():
        lines += ["", title, "=" * len(title), *items] if items else []
    return "\n".join([*lines, ""])
