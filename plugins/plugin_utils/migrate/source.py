"""The settings of another balancer's file, each with what became of it.

Whatever no converter judges is reported as unsupported, so nothing can be dropped without a word.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple, TypeVar

from ..inventory.faults import BadValueError
from .words import one_of

T = TypeVar("T")

MOST_DEPTH = 20


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class MigrationError(Exception):
    """Nothing can be written. The message never quotes a line, which might hold a password."""


def broken(place: Place, cause: str) -> MigrationError:
    return MigrationError(f"{place.file}, line {place.line}: {cause}")


def read_text(path: Path) -> str:
    try:
        # Comments come in any encoding. A value that does is refused when it is read.
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise MigrationError(f"cannot read {path}: {error.strerror}") from None
    if "\0" in text:
        raise MigrationError(f"{path} is binary or UTF-16; save it as UTF-8")
    return text


class Outcome(IntEnum):
    KEPT = 1
    APPROXIMATED = 2
    UNSUPPORTED = 3


@dataclass(eq=False)
class Setting:
    """A keyword with its values, or a block of further settings."""

    place: Place
    name: str
    words: tuple[str, ...] = ()
    children: list[Setting] = field(default_factory=list)
    # What the file calls it, where that differs from the name.
    spelling: str | None = None
    is_default: bool = False
    # Values that no converter has understood may be secret.
    shows_words: bool = False
    # How the old balancer read it otherwise. Unlike a reason, it does not show that a converter took the setting.
    remark: str = ""
    outcome: Outcome | None = None
    reasons: dict[str, None] = field(default_factory=dict)

    @property
    def is_refused(self) -> bool:
        return self.outcome is Outcome.UNSUPPORTED

    def keep(self, how: str = "") -> None:
        self._judge(Outcome.KEPT, how)

    def approximate(self, how: str) -> None:
        self._judge(Outcome.APPROXIMATED, how)

    def refuse(self, why: str) -> None:
        self._judge(Outcome.UNSUPPORTED, why)

    def _judge(self, outcome: Outcome, reason: str) -> None:
        """The worst outcome stands."""
        if outcome > (self.outcome or 0):
            self.outcome, self.reasons = outcome, {}
        if outcome == self.outcome and reason:
            self.reasons[reason] = None

    def all(self, *names: str) -> list[Setting]:
        return [child for child in self.children if child.name in names]

    def find(self, *names: str) -> Setting | None:
        """The last one, which is the one that holds."""
        found = self.all(*names)
        if found:
            found[-1].override(found[:-1])
        return found[-1] if found else None

    def override(self, earlier: Sequence[Setting]) -> None:
        for setting in earlier:
            if not setting.is_default:
                setting.keep(f"no effect, as line {self.place.line} sets it again")

    def default(self, name: str, *words: str) -> Setting:
        """A stand-in for what the file leaves unsaid, so that it can be reported too."""
        setting = Setting(self.place, name, words, is_default=True, shows_words=True)
        self.children.insert(0, setting)
        return setting

    def parse(self, parser: Callable[[str], T], *, secret: bool = False) -> T | None:
        """The value; or None, and the setting is refused."""
        text = " ".join(self.words)
        if "\ufffd" in text or not text.replace("\t", " ").isprintable():
            self.refuse("its value has a control character, or is not UTF-8")
        else:
            self.shows_words = not secret
            try:
                return parser(text)
            except BadValueError as error:
                self.refuse("; ".join(error.args))
        return None

    def read(self, names: str, parser: Callable[[str], T], default: str, *outer: Setting) -> tuple[T, Setting]:
        """The value under any of these names, here or in a block around, and the setting that gave it."""
        found = next(self.optional(names, parser, *outer), None)
        return found or (parser(default), self.default(names.partition(" ")[0], default))

    def optional(self, names: str, parser: Callable[[str], T], *outer: Setting) -> Iterator[tuple[T, Setting]]:
        """As read() for what has no default: yields once or never. The last good value holds."""
        for block in (self, *outer):
            found = block.all(*names.split())
            while found:
                setting = found.pop()
                if (value := setting.parse(parser)) is not None:
                    setting.override(found)
                    yield value, setting
                    return

    def choose(self, names: str, options: Iterable[str], default: str, *outer: Setting) -> tuple[str, Setting]:
        """As read() for one of some words."""
        word, setting = self.read(names, one_of(options), default, *outer)
        setting.note_spelling(word)
        return word, setting

    def note_spelling(self, word: str) -> None:
        if self.words[0] != word:
            self.approximate(f"it is taken for {word}, though the old balancer ignores that spelling")

    def judge_rest(self, judge: Callable[[Setting, str], None], reasons: dict[str, str]) -> None:
        """Judge the children that no converter took, by a table whose keys are names apart by spaces."""
        for child in self.children:
            for names, reason in () if child.outcome else reasons.items():
                if child.name in names.split():
                    judge(child, reason)


def check_depth(settings: Sequence[Setting]) -> None:
    for _ in range(MOST_DEPTH):
        settings = [child for setting in settings for child in setting.children]
    if settings:
        raise broken(settings[0].place, f"blocks are nested more than {MOST_DEPTH} deep; is a closing brace missing?")
