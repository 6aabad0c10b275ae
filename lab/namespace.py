"""A named network namespace."""

import ctypes
import os
import signal
import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from lab.process import run, wait_for

_CLONE_NEWNET = 0x40000000
_LIBC = ctypes.CDLL(None, use_errno=True)

# A new namespace copies these from the machine, which may well be a router or a hardened host.
_IPV4_DEFAULTS = {
    "forwarding": 0,
    "accept_local": 0,
    "accept_redirects": 1,
    "arp_accept": 0,
    "arp_announce": 0,
    "arp_filter": 0,
    "arp_ignore": 0,
    "arp_notify": 0,
    "promote_secondaries": 0,
    "proxy_arp": 0,
    "route_localnet": 0,
    "rp_filter": 0,
    "send_redirects": 1,
    "src_valid_mark": 0,
}


@dataclass(frozen=True)
class Namespace:
    """A network namespace, which need not exist yet."""

    name: str

    @property
    def path(self) -> Path:
        """The file that keeps the namespace alive."""
        return Path("/run/netns", self.name)

    @property
    def prefix(self) -> list[str]:
        """The words that run a command in the namespace."""
        return ["ip", "netns", "exec", self.name]

    def create(self) -> None:
        """Make the namespace, with the kernel's own defaults."""
        run(["ip", "netns", "add", self.name])
        for scope in ("all", "default", "lo"):
            self.set_sysctls({f"net.ipv4.conf.{scope}.{key}": value for key, value in _IPV4_DEFAULTS.items()})
        self.ip(["link set lo up"])

    def delete(self) -> None:
        """End the processes in the namespace and remove it, if it exists."""
        if not self.path.exists():
            return
        # In rounds, since a process may fork between the listing and its end.
        wait_for(lambda: not self._kill_processes(), f"the processes in {self.name} to end")
        run(["ip", "netns", "delete", self.name])

    def ip(self, commands: Iterable[str]) -> None:
        """Run ip commands as one batch."""
        run(["ip", "-netns", self.name, "-batch", "-"], stdin="".join(f"{command}\n" for command in commands))

    def set_sysctls(self, values: Mapping[str, int | str]) -> None:
        """Write network sysctls. Others are out of reach, since they would change the machine."""
        with self.entered():
            for key, value in values.items():
                Path("/proc/sys/net", key.removeprefix("net.").replace(".", "/")).write_text(str(value))

    def socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        """Open a socket, which stays in the namespace whichever thread uses it."""
        with self.entered():
            return socket.socket(family, kind, protocol)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Move the calling thread into the namespace for a while."""
        with Path("/proc/thread-self/ns/net").open("rb") as home, self.path.open("rb") as target:
            try:
                _set_namespace(target.fileno())
                yield
            finally:
                _set_namespace(home.fileno())

    def _kill_processes(self) -> set[int]:
        pids = set(map(int, run(["ip", "netns", "pids", self.name]).stdout.split())) - {os.getpid()}
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return pids


def _set_namespace(descriptor: int) -> None:
    # os.setns() came with Python 3.12.
    if _LIBC.setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter the network namespace")
