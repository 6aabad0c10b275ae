"""Decide how a list of steps reaches the kernel at one instant."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from . import commands, syntax
from .diff import Step
from .kernel import Json, Kernel, NftError, TableId
from .model import CONTENT_KINDS, Item, Key
from .rehearsal import Proofs, Rehearsal

# libnftables 1.0.6 aborts the process when JSON deletes one of these.
_DELETED_IN_TEXT = ("ct timeout", "ct expectation")


@dataclass(frozen=True)
class Transaction:
    """Steps in proved wordings.

    ``main`` is what changes the fate of packets, atomically. It is JSON unless it holds something that JSON cannot
    express and that cannot go ``ahead`` in nft syntax without being felt. ``after`` deletes the unused objects that
    JSON cannot, and wakes dormant tables.
    """

    ahead: list[Step]
    main: list[Step]
    main_is_json: bool
    after: list[Step]

    def commit(self, kernel: Kernel, first: Sequence[Json], last: Sequence[Json]) -> None:
        if self.ahead:
            kernel.run_text(commands.as_text(self.ahead))
        try:
            self._commit_main(kernel, first, last)
        except BaseException:
            if self.ahead:
                kernel.run_text(commands.as_text(_undo(self.ahead)))
            raise
        if self.after:
            kernel.run_text(commands.as_text(self.after))

    def _commit_main(self, kernel: Kernel, first: Sequence[Json], last: Sequence[Json]) -> None:
        if not self.main_is_json:
            kernel.run_text(self._text(first, last))
            return
        try:
            kernel.run([*first, *commands.as_json(self.main), *last])
        except NftError as error:
            raise NftError(self._explain(kernel, first, last, error)) from error

    def _text(self, first: Sequence[Json], last: Sequence[Json]) -> str:
        spell = commands.element_commands_as_text
        return "\n".join(filter(None, (spell(first), commands.as_text(self.main), spell(last))))

    def _explain(self, kernel: Kernel, first: Sequence[Json], last: Sequence[Json], error: NftError) -> str:
        """A JSON error names no command. A dry run of the same in nft syntax quotes it."""
        try:
            kernel.run_text(self._text(first, last), dry_run=True)
        except NftError as located:
            if str(error).splitlines()[0] in str(located):
                return str(located)
        return str(error)


def prepare(steps: list[Step], rehearsal: Rehearsal, *, one_batch: bool = False) -> Transaction:
    """Prove a wording for every step, and split off what must be sent in nft syntax."""
    # The kernel will not change a table's flags along with its base chains. No packet sees a dormant table, so one
    # that goes to sleep does so first and one that wakes does so last.
    flags = [step for step in steps if (step.verb, step.item.kind) == ("update", "table")]
    sleep = [step for step in flags if "dormant" in syntax.flags(step.item.text)]
    wake = [step for step in flags if step not in sleep]
    steps = [step for step in steps if step not in flags]

    sent = _sent(steps)
    if one_batch:
        return Transaction(sleep, _reworded(steps, rehearsal.in_one_batch(sent)), False, wake)
    in_json = rehearsal.in_json(sent)
    inert = _inert([item for item in sent if item not in in_json], steps)
    late = [step for step in steps if step.verb == "delete" and step.item.kind in _DELETED_IN_TEXT]
    places = {(step.item.table, step.item.key) for step in late}
    if inert is None or any((item.table, item.key) in places for item in sent):
        return Transaction(sleep, _reworded(steps, rehearsal.in_text(sent)), False, wake)
    ahead = [step for step in steps if step.item in inert]
    main = [step for step in steps if step.item not in inert and step not in late]
    ahead = sleep + _reworded(ahead, rehearsal.in_text(_sent(ahead)))
    return Transaction(ahead, _reworded(main, in_json), True, late + wake)


def _sent(steps: list[Step]) -> list[Item]:
    return [step.item for step in steps if step.verb in ("add", "update") and not step.learnt]


def _reworded(steps: list[Step], proofs: Proofs) -> list[Step]:
    return [replace(step, item=proofs[step.item]) if step.item in proofs else step for step in steps]


def _inert(awkward: list[Item], steps: list[Step]) -> set[Item] | None:
    """Return the awkward items and all that they need, if creating those early can affect no packet."""
    added: dict[tuple[TableId, Key], Item] = {}
    taken: set[tuple[TableId, Key]] = set()
    rules: dict[tuple[TableId, Key], list[Item]] = {}
    for step in steps:
        place = (step.item.table, step.item.key)
        if step.item.kind == "rule" and step.verb == "add":
            rules.setdefault(place, []).append(step.item)
        elif step.item.kind not in CONTENT_KINDS and step.verb == "add":
            added[place] = step.item
        elif step.item.kind not in CONTENT_KINDS and step.verb == "delete":
            taken.add(place)

    inert: set[Item] = set()
    pending = list(awkward)
    whole_chains: set[Item] = set()
    while pending:
        item = pending.pop()
        if item in inert:
            continue
        inert.add(item)
        place = (item.table, item.key)
        holder = added.get(place)
        if holder is None or place in taken or item.kind == "element":
            return None
        # A hooked chain is inert only while it is empty and accepts.
        if holder.is_base_chain and (item.kind == "rule" or holder.json.get("policy") == "drop"):
            return None
        needs = [(item.table, key) for key in (("table", item.table[1]), item.key, *item.uses)]
        pending += [added[need] for need in needs if need in added]
        if item.kind == "rule" and holder not in whole_chains:
            whole_chains.add(holder)
            pending += rules[place]
    return inert


def _undo(ahead: list[Step]) -> list[Step]:
    created = [step.item for step in ahead if step.verb == "add" and step.item.kind not in CONTENT_KINDS]
    tables = {item.table for item in created if item.kind == "table"}
    created = [item for item in created if item.kind == "table" or item.table not in tables]
    return [
        *(Step("flush", item) for item in created if item.kind == "chain"),
        *(Step("delete", item) for item in created),
        *(Step("update", step.old) for step in ahead if step.old),
    ]
