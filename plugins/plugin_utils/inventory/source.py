"""The little that the readers need to know of an inventory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol


class Inventory(Protocol):
    @property
    def groups(self) -> Mapping[str, Sequence[str]]:
        """Hosts by group, the group `all` included."""

    @property
    def directories(self) -> Sequence[Path]:
        """Where to look for a file that a variable names."""

    def written(self, host: str) -> Mapping[str, object]:
        """The host's variables before templating."""

    def inputs(self, host: str, name: str) -> Mapping[str, object]:
        """What the templates in one variable draw on, as written for this host."""

    def value(self, host: str, name: str) -> object:
        """One variable as plain data; raises BadValueError if it cannot be worked out."""
