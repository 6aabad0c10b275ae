"""Brings the kernel to what was declared. A run, the boot and the service all come through here, under the lock."""

from __future__ import annotations

from enum import IntEnum
from itertools import groupby

from ..nft.change import Change, plan_change
from ..nft.kernel import Kernel
from ..nft.sandbox import compile_ruleset
from . import network, store, sysctls
from .declared import TABLES, Declared, Side, nothing_declared
from .elements import UNMANAGED, ElementChange, plan_pools, plan_routes
from .neighbours import announce
from .vips import plan_vips


class Depth(IntEnum):
    """How much to compare; each level costs more and includes those before it."""

    NETWORK = 1
    RULES = 2
    POOLS = 3


class Reconciliation:
    """The difference between the host and a declaration. Making one changes nothing."""

    def __init__(self, side: Side, declared: Declared, kernel: Kernel | None, depth: Depth = Depth.POOLS) -> None:
        self._side = side
        self._kernel = kernel
        self._ledger = store.read_ledger()
        self._links = network.links()
        self._rules: Change | None = None
        self._elements = ElementChange()
        self.absent_devices = [device for device in declared["devices"] if device not in self._links]
        if kernel:
            self._plan_tables(kernel, declared, depth)
        self.vips = plan_vips(declared["vips"], self._ledger["vips"].get(side, {}), self._links)
        self._plan_sysctls(declared)

    @property
    def changed(self) -> bool:
        return self._tables_change or bool(self.vips.add or self.vips.delete or self._set or self._restore)

    def diff(self) -> tuple[str, str]:
        rules = self._rules.diff() if self._rules and self._rules.changed else ("", "")
        before, after = self._elements.describe()
        before += [f"address {address} on {device}" for address, device in self.vips.delete]
        after += [f"address {address} on {device}" for address, device in self.vips.add]
        for name, value in (self._restore | self._set).items():
            before.append(f"sysctl net/{name} = {sysctls.read(name)}")
            after.append(f"sysctl net/{name} = {value}")
        return rules[0] + _lines(before), rules[1] + _lines(after)

    def apply(self) -> None:
        """An address is only ever present while its rules and sysctls are, so it never answers unguarded."""
        network.delete_addresses(self.vips.delete)
        for name, value in self._restore.items():
            sysctls.write(name, value)
        if self._kernel and self._tables_change:
            if self._rules:
                self._rules.commit(self._kernel, self._elements.deletes, self._elements.adds)
            else:
                self._kernel.run([*self._elements.deletes, *self._elements.adds])
        # Noted before it is done, so that a crash in between leaves nothing that removal would miss.
        self._ledger["sysctls"] = self._changed_sysctls
        self._ledger["vips"][self._side] = self.vips.held
        store.write_ledger(self._ledger)
        for name, value in self._set.items():
            sysctls.write(name, value)
        network.add_addresses(self.vips.add)
        for device, added in groupby(self.vips.add, key=lambda item: item[1]):
            if self._links[device].running:
                announce(self._links[device], [address for address, _ in added])

    @property
    def _tables_change(self) -> bool:
        return bool((self._rules and self._rules.changed) or self._elements.deletes or self._elements.adds)

    def _plan_tables(self, kernel: Kernel, declared: Declared, depth: Depth) -> None:
        emptied: set[tuple[str, str, str]] = set()
        if depth >= Depth.RULES:
            desired = compile_ruleset(declared["ruleset"], skip_absent_devices=True)
            self._rules = plan_change(kernel, desired, owned=TABLES[self._side], unmanaged=UNMANAGED)
            emptied = self._rules.emptied
        new_maps = {name for _, _, name in emptied}
        pools = [pool for pool in declared["pools"] if depth is Depth.POOLS or pool["map"] in new_maps]
        plan_pools(self._elements, kernel, pools, emptied)
        plan_routes(self._elements, kernel, declared["routes"], emptied)

    def _plan_sysctls(self, declared: Declared) -> None:
        # One host can be a balancer and a backend, and has one set of sysctls.
        other_side = store.read_declared("backend" if self._side == "balancer" else "balancer") or nothing_declared()
        changed = self._ledger["sysctls"]
        original = sysctls.originals(changed)
        wanted = sysctls.wanted([*declared["needs"], *other_side["needs"]], original)
        self._restore = sysctls.to_restore(changed, wanted)
        self._set = {name: value for name, value in wanted.items() if sysctls.read(name) != value}
        self._changed_sysctls = {name: [original(name) or 0, value] for name, value in wanted.items()}


def _lines(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
