"""What the systemd units run: load the stored declaration and, on a balancer, keep it true as the network changes."""

from __future__ import annotations

import logging
import os
import select
import socket
import sys
import time
from contextlib import suppress

from ..nft.kernel import Kernel, NftError
from . import network, store
from .declared import TABLES, Declared, Side, nothing_declared
from .errors import HostError
from .reconciler import Depth, Reconciliation

log = logging.getLogger("nftfarm")

# The rtnetlink groups for links, and for each family's addresses, routes, rules and settings.
_NETWORK_GROUPS = (1, 5, 7, 8, 9, 11, 19, 24, 25)
_POLL_SECONDS = 0.5
_RETRY_SECONDS = 1.0


class Keeper:
    def __init__(self, side: Side) -> None:
        self._side = side
        self._declared = nothing_declared()
        self._declared_at = 0
        self._kernel: Kernel | None = None
        self._indexes: list[int | None] = []
        self._said: set[str] = set()
        self.waiting = False

    def reconcile(self, depth: Depth) -> None:
        with store.locked():
            declared = self._current()
            links = network.links()
            # Rules hold a device by its index, which changes when it is made again.
            indexes = [links[device].index if device in links else None for device in declared["devices"]]
            if indexes != self._indexes or self.tables_lost():
                depth = max(depth, Depth.RULES)
            reconciliation = Reconciliation(self._side, declared, self._kernel, depth)
            reconciliation.apply()
        self._indexes = indexes
        self.waiting = bool(reconciliation.vips.answered_by)
        for address, device in reconciliation.vips.add:
            log.info("took %s on %s", address, device)
        self.report(
            {f"{device} is missing; its farms start when it appears" for device in reconciliation.absent_devices}
            | {f"waiting for {mac} to give up {vip}" for vip, mac in reconciliation.vips.answered_by.items()}
        )

    def tables_lost(self) -> bool:
        expected = {table for table in TABLES[self._side] if "table {} {} ".format(*table) in self._declared["ruleset"]}
        return bool(self._kernel and expected - self._kernel.tables())

    def outdated(self) -> bool:
        """A run that leaves a VIP for us to take changes nothing in the network, so no event tells of it."""
        return self._written_at() != self._declared_at

    def report(self, conditions: set[str]) -> None:
        """Log a condition when it begins, not for as long as it lasts."""
        for condition in sorted(conditions - self._said):
            log.warning("%s", condition)
        self._said = conditions

    def _written_at(self) -> int:
        return store.declared_path(self._side).stat().st_mtime_ns

    def _current(self) -> Declared:
        written_at = self._written_at()
        if written_at != self._declared_at:
            self._declared = store.read_declared(self._side) or nothing_declared()
            self._declared_at = written_at
        if self._declared["ruleset"] and not self._kernel:
            self._kernel = Kernel()
        return self._declared


def _network_events() -> socket.socket:
    events = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE)
    events.bind((0, sum(1 << group - 1 for group in _NETWORK_GROUPS)))
    return events


def _drained(events: socket.socket) -> bool:
    """Whether anything happened. What it was does not matter, and neither does an overflow."""
    happened = False
    while select.select([events], [], [], 0 if happened else _POLL_SECONDS)[0]:
        happened = True
        with suppress(OSError):
            events.recv(1)
    return happened


def _notify_ready() -> None:
    if path := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifier:
            notifier.sendto(b"READY=1", path.replace("@", "\0", 1))


def _keep_balancer() -> None:
    events = _network_events()
    keeper = Keeper("balancer")
    keeper.reconcile(Depth.POOLS)
    _notify_ready()
    failed = False
    while True:
        try:
            if _drained(events) or failed or keeper.waiting or keeper.outdated() or keeper.tables_lost():
                started = time.monotonic()
                keeper.reconcile(Depth.NETWORK)
                failed = False
                # A host whose routes never rest must not spend a core on following them.
                time.sleep(min(2 * (time.monotonic() - started), _RETRY_SECONDS))
        except (HostError, NftError, OSError) as error:
            failed = True
            keeper.report({str(error)})
            time.sleep(_RETRY_SECONDS)


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        if sys.argv[1] == "balancer":
            _keep_balancer()
        else:
            Keeper("backend").reconcile(Depth.POOLS)
    except (HostError, NftError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
