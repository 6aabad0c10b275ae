"""Running the checkout's site.yml against a lab."""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from lab.cores import Core, ansible
from lab.inventory import Inventory
from lab.lab import Lab
from lab.process import LabError

CHECKOUT = Path(__file__).resolve().parent.parent

_RECAP = re.compile(r"^(\S+) +: ok=\d+ +changed=(\d+)", re.MULTILINE)


@dataclass(frozen=True)
class Run:
    """The outcome of one playbook run."""

    returncode: int
    output: str

    @property
    def changed(self) -> dict[str, int]:
        """The number of changed tasks of each host in the recap."""
        return {host: int(count) for host, count in _RECAP.findall(self.output)}

    @property
    def prose(self) -> str:
        """The output on one line, since Ansible wraps messages where it likes."""
        return " ".join(self.output.split())


class Site:
    """The playbook, a lab, and the inventory that describes that lab."""

    def __init__(
        self,
        lab: Lab,
        directory: Path,
        project: Path = CHECKOUT,
        *,
        playbook: str = "site.yml",
        core: Core | None = None,
    ) -> None:
        self._core = core
        self._lab = lab
        self._project = project
        self._playbook = playbook
        self._directory = directory
        # Whether a run may have left the hosts different from what the inventory on disk says.
        self.diverged = False

    def inventory(self) -> Inventory:
        """Give a copy of the inventory, to change and pass to run()."""
        return Inventory.load(self._directory)

    def run(self, *arguments: str, inventory: Inventory | None = None, check: bool = True, show: bool = False) -> Run:
        """Run the playbook. With check, a failure raises; with show, the output is printed instead of kept."""
        if "--check" not in arguments:
            self.diverged = bool(arguments or inventory)
        with tempfile.TemporaryDirectory(dir=self._lab.directory) as scratch:
            if inventory:
                inventory.save(Path(scratch))
            run = self._play(["--inventory", scratch if inventory else str(self._directory), *arguments], show=show)
        if check and run.returncode:
            raise LabError(f"{self._playbook} exited with {run.returncode}\n{run.output}")
        return run

    def _play(self, arguments: list[str], *, show: bool) -> Run:
        settings = {
            "ANSIBLE_CONFIG": str(self._project / "ansible.cfg"),
            # Molecule's own setting would lead every project to the checkout's collection.
            "ANSIBLE_COLLECTIONS_PATH": str(self._project / "collections"),
            "ANSIBLE_HOME": str(self._lab.directory / "ansible"),
            # Ansible refuses to start in a locale that is missing or not UTF-8.
            "LC_ALL": "C.UTF-8",
        }
        if not show:
            settings |= {"ANSIBLE_NOCOLOR": "true", "ANSIBLE_FORCE_COLOR": "false"}
        program = ansible("playbook", self._core)
        # In the controller's namespace, Ansible and its workers end with the lab.
        result = subprocess.run(
            ["nsenter", f"--net={self._lab.controller.path}", *program, self._playbook, *arguments],
            cwd=self._project,
            env=os.environ | self._lab.environment | settings,
            stdin=subprocess.DEVNULL,
            stdout=None if show else subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
            check=False,
        )
        return Run(result.returncode, result.stdout or "")
