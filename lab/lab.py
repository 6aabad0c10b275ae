"""A lab as a whole: its life, and the power switches of its hosts."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from lab import wiring
from lab.description import Description
from lab.namespace import Namespace
from lab.node import Node
from lab.process import LabError, ignore_signals, interrupt_on_signal
from lab.ssh import Ssh

STATE = Path("/var/lib/nftfarm-lab")
_DESCRIPTION = "description.json"


class Lab:
    """A lab. Get one from temporary(), up() or attach(); lab["web1"] is one of its hosts."""

    def __init__(self, name: str, description: Description) -> None:
        # The limit keeps the paths of SSH's control sockets short enough.
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,31}", name):
            raise LabError(f"{name!r} cannot name a lab: use up to 32 lower-case letters, digits, - and _")
        if os.geteuid():
            raise LabError("a lab needs root")
        self.name = name
        self.description = description
        self.directory = STATE / name
        self.controller = Namespace(f"lab-{name}")
        self.ssh = Ssh(self.directory / "ssh")
        self.nodes = {
            host: Node(host, description, self.directory / "hosts" / host, self.controller, self.ssh)
            for host in description.hosts
        }

    def __getitem__(self, host: str) -> Node:
        if host not in self.nodes:
            raise LabError(f"lab {self.name} has no host {host}; it has {', '.join(self.nodes)}")
        return self.nodes[host]

    @staticmethod
    def names() -> list[str]:
        """List the labs on this machine."""
        return sorted(path.parent.name for path in STATE.glob(f"*/{_DESCRIPTION}"))

    @classmethod
    def attach(cls, name: str) -> Self:
        """Take over a lab that is up."""
        if name not in cls.names():
            raise LabError(f"there is no lab {name}")
        return cls(name, Description.load(STATE / name / _DESCRIPTION))

    @classmethod
    def up(cls, name: str, description: Description) -> Self:
        """Build a lab that stays until down() is called. A build that fails leaves nothing."""
        lab = cls(name, description)
        if lab.directory.exists():
            raise LabError(f"lab {name} exists already")
        STATE.mkdir(mode=0o700, exist_ok=True)
        with interrupt_on_signal():
            lab.directory.mkdir()
            try:
                lab._build()
            except BaseException:
                lab.down()
                raise
        return lab

    @classmethod
    @contextmanager
    def temporary(cls, purpose: str, description: Description) -> Iterator[Self]:
        """Build a lab under a unique name, and remove it however the block ends."""
        with interrupt_on_signal():
            lab = cls.up(f"{purpose}-{secrets.token_hex(3)}", description)
            try:
                yield lab
            finally:
                lab.down()

    @property
    def environment(self) -> dict[str, str]:
        """The variables that lead Ansible into this lab, whatever the inventory."""
        return {
            "ANSIBLE_SSH_EXECUTABLE": str(self.ssh.command),
            # scp and sftp would not go through that command.
            "ANSIBLE_SSH_TRANSFER_METHOD": "piped",
            "ANSIBLE_PIPELINING": "true",
        }

    def power_on(self, *hosts: str) -> None:
        """Boot hosts, side by side, each with a new network namespace."""
        for host in hosts:
            self[host].start()
        for host in hosts:
            self[host].wait_until_up()

    def power_off(self, *hosts: str, orderly: bool = True) -> None:
        """Shut hosts down, or with orderly=False cut their power."""
        for host in hosts:
            self[host].stop(orderly=orderly)

    def reboot(self, *hosts: str) -> None:
        """Restart hosts. Files persist; tables, addresses, tracked connections and sysctls do not."""
        self.power_off(*hosts)
        self.power_on(*hosts)

    def down(self) -> None:
        """Remove every trace of the lab, even of a half-built one."""
        with ignore_signals():
            for node in self.nodes.values():
                node.kill()
            self.controller.delete()
            shutil.rmtree(self.directory)

    def _build(self) -> None:
        # First, so that another process can remove whatever this one gets to make.
        (self.directory / _DESCRIPTION).write_text(json.dumps(self.description.as_dict()))
        self.ssh.create(self.controller)
        for node in self.nodes.values():
            node.install()
        wiring.build_segments(self.controller, self.description)
        self.power_on(*self.nodes)
