"""What keepalived does to its file before parsing: comments, includes, conditions, parameters and loops."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from .source import MOST_DEPTH, Place, Setting, broken, read_text

Line = tuple[Place, str]

_HOME = "/etc/keepalived"
_MOST_LINES = 1_000_000
_MOST_CHARACTERS = 65_536

_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|\\([#!])|[#!].*?(\\?)$')
# Gone before anything parses it, whatever braces or quotes it has.
_SECRET = re.compile(r'(?<![^\s{])(auth_pass|^password)\s+("[^"]*"|\S*[^\s}])')
_INCLUDE = re.compile(r"include[abmrw]?\s+(.+)")
_CONDITION = re.compile(r"@(\^?)(\S*)\s*(.*)")
_DEFINITION = re.compile(r"\$([A-Za-z_]\w*)=\s*(.*)", re.DOTALL)
_PARAMETER = re.compile(r"\$\{(\w+)\}|\$(\w+)(?=\s|$)")
_LOOP = re.compile(r"~(SEQx?|LST)\(([^)]*)\)\s*(.*)")
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")


class LineReader:
    def __init__(self, path: Path, config_id: str | None) -> None:
        self._directory = path.parent
        self._config_id = config_id
        self._parameters = {"_PWD": _HOME, "_HASH": "#", "_BANG": "!"} | ({"_INSTANCE": config_id} if config_id else {})
        self._count = 0
        self.settings: list[Setting] = []
        self.tasks: dict[str, None] = {}
        self.lines = list(self._file(path, ()))

    def _file(self, path: Path, including: tuple[Path, ...]) -> Iterator[Line]:
        name = os.path.relpath(path, self._directory)
        lines = enumerate(map(_without_comment, read_text(path).split("\n")), 1)
        for number, first in lines:
            place, text = Place(name, number), first
            while text.endswith("\\"):
                text = text[:-1] + ("\n" if _DEFINITION.search(first) else " ") + next(lines, (0, ""))[1]
            if match := _INCLUDE.fullmatch(text):
                yield from self._include(place, match[1].strip('"'), (*including, path))
            elif text:
                yield from self._expand(place, text, 0)

    def _include(self, place: Place, pattern: str, including: tuple[Path, ...]) -> Iterator[Line]:
        setting = Setting(place, "include", (pattern,), shows_words=True)
        self.settings.append(setting)
        base = including[-1].parent
        # The file is usually a copy, and the controller's own /etc/keepalived has nothing to do with it.
        if pattern.startswith(f"{_HOME}/") and not self._directory.is_relative_to(_HOME):
            base, pattern = self._directory, pattern.removeprefix(f"{_HOME}/")
        found = (base / name for one in _alternatives(pattern) for name in sorted(glob.glob(one, root_dir=base)))  # noqa: PTH207
        paths = [path for path in found if not path.is_dir()]
        if not paths:
            setting.refuse("no such file is here, so whatever it holds is missing")
            self.tasks[f"Copy what {place} includes to beside the file, if there is any, and convert again."] = None
        for path in paths:
            if any(path.resolve() == outer.resolve() for outer in including):
                raise broken(place, f"{path.name} includes itself")
            setting.keep(f"read {os.path.relpath(path, self._directory)}")
            yield from self._file(path, including)

    def _expand(self, place: Place, text: str, depth: int) -> Iterator[Line]:
        self._check_size(place, text, depth)
        if text.startswith("@"):
            negated, name, _ = _CONDITION.findall(text)[0]
            if self._holds(place, negated, name):
                yield from self._expand(place, text[1 + len(negated + name) :].strip(), depth + 1)
        elif match := _DEFINITION.fullmatch(text):
            self._parameters[match[1]] = match[2]
        elif (match := _LOOP.fullmatch(text)) and "$" not in match[2]:
            for bindings in _rounds(place, match[1], match[2]):
                self._parameters |= bindings
                yield from self._expand(place, match[3], depth + 1)
        elif (replaced := self._substitute(text, count=int(text.startswith("~")))) is not None:
            for line in replaced.split("\n"):
                yield from self._expand(place, line.strip(), depth + 1)
        elif text:
            yield place, _SECRET.sub(r"\1 ...", text)

    def _check_size(self, place: Place, text: str, depth: int) -> None:
        self._count += 1
        if depth > 2 * MOST_DEPTH or len(text) > _MOST_CHARACTERS:
            raise broken(place, "the line is too long, or a parameter refers to itself")
        if self._count > _MOST_LINES:
            raise broken(place, f"the file expands to over {_MOST_LINES} lines")

    def _substitute(self, text: str, count: int) -> str | None:
        """A loop's bounds are replaced one by one, since its body must wait for each round."""
        known = [match for match in _PARAMETER.finditer(text) if (match[1] or match[2]) in self._parameters]
        for match in reversed(known[: count or None]):
            text = text[: match.start()] + self._parameters[match[1] or match[2]] + text[match.end() :]
        return text if known else None

    def _holds(self, place: Place, negated: str, name: str) -> bool:
        holds = (name == self._config_id) != bool(negated)
        setting = Setting(place, f"@{negated}{name}")
        self.settings.append(setting)
        if self._config_id:
            setting.keep(f"the line {'holds' if holds else 'does not hold'} for {self._config_id}")
        else:
            setting.approximate(f"no config_id is given, so the line is {'read' if holds else 'left out'}")
            self.tasks["Some lines hold only for some hosts. Convert again with -e config_id=NAME."] = None
        return holds


def _without_comment(line: str) -> str:
    return _COMMENT.sub(r"\1\2\3", line).strip()


def _alternatives(pattern: str) -> list[str]:
    if not (match := _ALTERNATIVES.search(pattern)):
        return [pattern]
    before, after = pattern[: match.start()], pattern[match.end() :]
    return list(dict.fromkeys(one for word in match[1].split(",") for one in _alternatives(before + word + after)))


def _rounds(place: Place, kind: str, arguments: str) -> Iterator[dict[str, str]]:
    try:
        if kind == "LST":
            groups = _ALTERNATIVES.findall(arguments) or arguments.split(",")
            names, *rows = ([word.strip() for word in group.split(",")] for group in groups)
            yield from (dict(zip(names, row, strict=True)) for row in rows)
            return
        name, *bounds = (word.strip() for word in arguments.split(","))
        *others, end = (int(bound, 0) for bound in bounds)
        start = others[0] if others else (1 if end > 0 else -1)
        step = others[1] if len(others) > 1 else (1 if end >= start else -1)
        for number in range(start, end + (1 if step > 0 else -1), step):
            yield {name: format(number, "x" if kind == "SEQx" else "d")}
    except ValueError:
        raise broken(place, f"~{kind} is malformed; write it like ~SEQ(N, 1, 4) or ~LST(N, a, b)") from None
