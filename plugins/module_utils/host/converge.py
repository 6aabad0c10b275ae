"""One run on one host: the kernel first, then the files, so that a rejected declaration changes neither."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from importlib.util import find_spec

from ..nft.kernel import Kernel, NftError
from . import network, store
from .declared import Declared, Side, nothing_declared
from .errors import HostError
from .flows import cut_stale_flows
from .installation import Installation
from .reconciler import Reconciliation

_HANDOVER_SECONDS = 5


@dataclass
class Outcome:
    changed: bool
    before: str = ""
    after: str = ""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Run:
    side: Side
    declared: Declared | None  # None takes this side off the host
    unit: str
    program: Mapping[str, str]
    check: bool
    diff: bool

    def converge(self) -> Outcome:
        installation = Installation(self.side, self.unit if self.declared else None, self.program)
        if not self.check:
            installation.stop_if_unwanted()
        try:
            with nullcontext() if self.check else store.locked():
                outcome, awaited = self._reconcile()
        except BaseException:
            store.remove_state_directory_if_empty()
            raise
        outcome.changed |= installation.changed
        outcome.after += installation.describe()
        if not self.check:
            installation.apply()
            outcome.warnings += _await_vips(awaited)
        return outcome

    def _reconcile(self) -> tuple[Outcome, dict[str, str]]:
        stored = store.read_declared_if_whole(self.side)
        previous, wanted = stored or nothing_declared(), self.declared or nothing_declared()
        uses_nft = bool(wanted["ruleset"] or previous["ruleset"] or self.side == "balancer")
        kernel = Kernel() if uses_nft and find_spec("nftables") else None
        if wanted["ruleset"] and not kernel and not self.check:
            raise HostError("the Python binding of nftables is missing; install the package python3-nftables")
        reconciliation = Reconciliation(self.side, wanted, kernel)
        outcome = Outcome(reconciliation.changed or stored != self.declared)
        if self.diff:
            outcome.before, outcome.after = reconciliation.diff()
            outcome.after = ("" if kernel else wanted["ruleset"]) + outcome.after
        outcome.warnings += [f"{device} is missing" for device in reconciliation.absent_devices]
        if not self.check:
            self._commit(reconciliation, stored, kernel)
            cut_stale_flows(previous["pools"], wanted["pools"])
        return outcome, reconciliation.vips.answered_by

    def _commit(self, reconciliation: Reconciliation, stored: Declared | None, kernel: Kernel | None) -> None:
        text = store.serialise(self.declared) if self.declared else None
        unchanged = stored is not None and stored == self.declared
        with nullcontext() if unchanged else store.replacing(store.declared_path(self.side), text):
            try:
                reconciliation.apply()
            except (HostError, NftError, OSError):
                if not unchanged:
                    Reconciliation(self.side, stored or nothing_declared(), kernel).apply()
                raise


def _await_vips(answered_by: dict[str, str]) -> list[str]:
    """Another balancer of this run is giving them up, and the service takes each as it falls free."""
    deadline = time.monotonic() + _HANDOVER_SECONDS
    while answered_by and time.monotonic() < deadline:
        time.sleep(0.2)
        present = {address for link in network.links().values() for address in link.addresses}
        answered_by = {vip: mac for vip, mac in answered_by.items() if vip not in present}
    return [f"{mac} still answers for {vip}; this host takes it when that stops" for vip, mac in answered_by.items()]
