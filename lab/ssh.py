"""A lab's own keys and ssh command. Nothing here reads or writes ~/.ssh."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from lab.namespace import Namespace
from lab.process import run

_SSHD_CONFIG = """\
AuthorizedKeysFile /etc/ssh/authorized_keys
HostKey /etc/ssh/host_key
"""


@dataclass(frozen=True)
class Ssh:
    """The SSH files of one lab."""

    directory: Path

    @property
    def command(self) -> Path:
        """A stand-in for ssh that reaches this lab's hosts, and only them."""
        return self.directory / "ssh"

    def create(self, controller: Namespace) -> None:
        """Make the keys and the command."""
        self.directory.mkdir()
        for key in ("user_key", "host_key"):
            run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.directory / key])
        (self.directory / "known_hosts").write_text(f"* {self._read('host_key.pub')}")
        # ssh takes the first value of an option, so these win over Ansible's. Its shared control
        # path would mix up labs that use the same addresses.
        options = {
            "ControlMaster": "auto",
            "ControlPath": self.directory / "%r@%h",
            "ControlPersist": "30m",
            "IdentityAgent": "none",
            "IdentityFile": self.directory / "user_key",
            "KexAlgorithms": "curve25519-sha256",
            "UserKnownHostsFile": self.directory / "known_hosts",
        }
        words = ["nsenter", f"--net={controller.path}", "ssh", "-F", "none"]
        words += [f"-o{name}={value}" for name, value in options.items()]
        self.command.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        self.command.chmod(0o755)

    def host_files(self) -> dict[str, str]:
        """Give the files that a host needs, by path."""
        return {
            "etc/ssh/sshd_config.d/lab.conf": _SSHD_CONFIG,
            "etc/ssh/authorized_keys": self._read("user_key.pub"),
            "etc/ssh/host_key": self._read("host_key"),
        }

    def disconnect(self, address: str) -> None:
        """Close the shared connections to an address, which would hang once its host has lost power."""
        for control in self.directory.glob(f"*@{address}"):
            run([self.command, "-O", "exit", control.name], check=False)

    def _read(self, name: str) -> str:
        return (self.directory / name).read_text()
