"""A control group, which holds all that a host runs, so that nothing outlives the host."""

from dataclasses import dataclass
from pathlib import Path

from lab.process import Command, run, wait_for

_MOUNT = Path("/sys/fs/cgroup")
# On a machine with the hybrid layout, systemd-nspawn mirrors its groups in a second hierarchy.
_HIERARCHIES = [_MOUNT / "unified", _MOUNT / "systemd"] if (_MOUNT / "unified").exists() else [_MOUNT]

_SPAWN = """
log=$1; shift
while [ "$1" != -- ]; do mkdir -p "$1" && echo $$ >"$1/cgroup.procs" || exit; shift; done
exec setsid --fork "$@" </dev/null >>"$log" 2>&1
"""


@dataclass(frozen=True)
class Cgroup:
    """A control group, which need not exist yet."""

    name: str

    @property
    def path(self) -> Path:
        """The group's directory in the unified hierarchy."""
        return _HIERARCHIES[0] / self.name

    def spawn(self, command: Command, log: Path) -> None:
        """Start a daemon in the group. It outlives this process."""
        groups = [root / self.name for root in _HIERARCHIES if root.exists()]
        run(["sh", "-c", _SPAWN, "spawn", log, *groups, "--", *command])

    def is_empty(self) -> bool:
        """Tell whether every process has ended."""
        return not self.path.exists() or "populated 0" in (self.path / "cgroup.events").read_text()

    def cpu_seconds(self) -> float:
        """Tell the CPU time that the group's processes have used, ended ones included."""
        statistics = dict(line.split() for line in (self.path / "cpu.stat").read_text().splitlines())
        return int(statistics["usage_usec"]) / 1e6

    def delete(self) -> None:
        """Kill the group's processes and remove it, if it exists."""
        if self.path.exists():
            (self.path / "cgroup.kill").write_text("1")
            wait_for(self.is_empty, f"the processes of {self.name} to end")
        for root in _HIERARCHIES:
            for procs in sorted((root / self.name).rglob("cgroup.procs"), key=lambda path: -len(path.parts)):
                procs.parent.rmdir()
