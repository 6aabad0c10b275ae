"""Numbers as they were typed. YAML reads `20:21` as 1221, `053` as 43, and some IPv6 addresses as numbers."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

import yaml

# Ansible has no public way to tell where a value was written.
from ansible._internal._datatag._tags import Origin

_MISREAD = re.compile(r"\d+(:\d+)+|0\d+")


class Loader(yaml.SafeLoader):
    """For YAML that Ansible has left as text."""

    def construct_as_typed(self, node: yaml.ScalarNode) -> int | str:
        return str(node.value) if _MISREAD.fullmatch(node.value) else self.construct_yaml_int(node)


Loader.add_constructor("tag:yaml.org,2002:int", Loader.construct_as_typed)


def as_typed(number: int) -> int | str:
    """For a number that Ansible has read."""
    origin = Origin.get_tag(number)
    if not (origin and origin.path and origin.line_num and origin.col_num):
        return int(number)
    line = "".join(_lines_of(origin.path)[origin.line_num - 1 : origin.line_num])
    typed = _MISREAD.match(line, origin.col_num - 1)
    # An encrypted file has other text in that place.
    return typed[0] if typed and yaml.safe_load(typed[0]) == number else int(number)


@cache
def _lines_of(path: str) -> list[str]:
    file = Path(path)
    return file.read_text(encoding="utf-8-sig", errors="replace").splitlines() if file.is_file() else []
