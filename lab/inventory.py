"""An inventory in memory, for tests that run the playbook on a variation of it."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

Variables = dict[str, Any]

_FARM = "lb_farm_"


@dataclass
class Inventory:
    """A directory with hosts.yml and group_vars/GROUP.yml. Every mapping that it hands out can be changed in place."""

    groups: dict[str, Variables]
    group_vars: dict[str, Variables]

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the directory."""
        group_vars = {path.stem: yaml.safe_load(path.read_text()) for path in sorted(directory.glob("group_vars/*"))}
        return cls(yaml.safe_load((directory / "hosts.yml").read_text()), group_vars)

    def copy(self) -> Self:
        """Give one that can be changed without changing this."""
        return deepcopy(self)

    def save(self, directory: Path) -> None:
        """Write the directory, keeping the order of hosts and keys."""
        (directory / "group_vars").mkdir()
        files = {"hosts": self.groups} | {f"group_vars/{group}": values for group, values in self.group_vars.items()}
        for name, content in files.items():
            (directory / f"{name}.yml").write_text(yaml.safe_dump(content, sort_keys=False))

    @property
    def farms(self) -> dict[str, Variables]:
        """The settings of each farm, by its name."""
        variables = (item for values in self.group_vars.values() for item in values.items())
        return {name.removeprefix(_FARM): value for name, value in variables if name.startswith(_FARM)}

    def members(self, group: str) -> list[str]:
        """List the hosts that a top-level group names."""
        return list(self.groups[group]["hosts"])

    def host(self, name: str) -> Variables:
        """Give a host's variables, from the place that sets them."""
        return next(variables for variables in self._mentions(name) if variables)

    def _mentions(self, host: str) -> Iterator[Variables | None]:
        return (group.get("hosts", {}).get(host) for group in self.groups.values())
