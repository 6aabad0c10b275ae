"""Loads a ruleset where none of its tables exists, as at boot. With nothing to compare, that is many times quicker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..nft.commands import element_commands_as_text
from ..nft.kernel import Json, Kernel


class _Everything:
    def __contains__(self, _: object) -> bool:
        return True


@dataclass(frozen=True)
class FirstLoad:
    """Stands in for a `Change`."""

    ruleset: str
    emptied = _Everything()

    @property
    def changed(self) -> bool:
        return bool(self.ruleset)

    def diff(self) -> tuple[str, str]:
        return "", self.ruleset

    def commit(self, kernel: Kernel, first: Sequence[Json], last: Sequence[Json]) -> None:
        kernel.run_text(f"{self.ruleset}\n{element_commands_as_text([*first, *last])}")
