"""The program and the unit that bring a declaration back after a reboot."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from . import store
from .commands import run
from .declared import TABLES, Side

PROGRAM_DIRECTORY = Path("/usr/local/lib/nftfarm")
UNITS: dict[Side, str] = {"balancer": "nftfarm.service", "backend": "nftfarm-backend.service"}


class Installation:
    """The difference between the installed files and the given ones. Without a unit, the side is uninstalled."""

    def __init__(self, side: Side, unit: str | None, program: Mapping[str, str]) -> None:
        self._side = side
        self._name = UNITS[side]
        self._unit_path = Path("/etc/systemd/system") / self._name
        self._wanted = unit is not None
        files: dict[Path, str | None] = {self._unit_path: None}
        if unit is not None:
            # The digest makes the unit change, and so restart, whenever its program does.
            digest = sha256(repr(sorted(program.items())).encode()).hexdigest()
            files = dict.fromkeys(PROGRAM_DIRECTORY.rglob("*.py"))
            files |= {PROGRAM_DIRECTORY / name: text for name, text in program.items()}
            files[self._unit_path] = f"# Written by nftfarm.lb for the program {digest[:16]}.\n{unit}"
        self._files = {path: text for path, text in files.items() if _content(path) != text}
        state = run("systemctl", "show", "--property=ActiveState,UnitFileState", self._name).split()
        self._stopped = self._wanted and not {"ActiveState=active", "UnitFileState=enabled"} <= set(state)

    @property
    def changed(self) -> bool:
        return bool(self._files or self._stopped)

    def describe(self) -> str:
        if not self.changed:
            return ""
        return f"{self._name}: {'installed and running' if self._wanted else 'removed'}\n"

    def stop_if_unwanted(self) -> None:
        if self.changed and not self._wanted:
            run("systemctl", "disable", "--now", self._name)

    def apply(self) -> None:
        for path, text in self._files.items():
            store.replace(path, text)
        if self._wanted and self.changed:
            run("systemctl", "enable", self._name)  # also reloads the unit files
            run("systemctl", "restart", self._name)
        elif self.changed:
            run("systemctl", "daemon-reload")
            run("systemctl", "reset-failed", self._name, check=False)
        if not any(store.declared_path(side).exists() for side in TABLES):
            for directory in (PROGRAM_DIRECTORY, store.CONFIG_DIRECTORY, store.STATE_DIRECTORY):
                shutil.rmtree(directory, ignore_errors=True)


def _content(path: Path) -> str | None:
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else None
