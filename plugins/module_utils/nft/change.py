"""Plan the change from the live tables to a ruleset, and commit it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from . import report
from .diff import Step, compare, needs_elements
from .kernel import Json, Kernel, NftError, TableId
from .listing import element, read_table
from .model import SET_KINDS, Item, Ruleset, Table
from .rehearsal import Rehearsal, UnfaithfulError
from .transaction import Transaction, prepare


@dataclass(frozen=True)
class _TableChange:
    live: Table | None
    desired: Table | None
    steps: list[Step]


@dataclass(frozen=True)
class Change:
    """The difference between the live tables and a ruleset, ready to commit once.

    ``emptied`` holds the family, table and name of the unmanaged sets that the change creates or recreates.
    """

    emptied: set[tuple[str, str, str]]
    _tables: dict[TableId, _TableChange]
    _transaction: Transaction

    @property
    def changed(self) -> bool:
        return bool(self._tables)

    @property
    def tables(self) -> list[TableId]:
        """Name the tables that change."""
        return list(self._tables)

    @property
    def is_json(self) -> bool:
        """Say whether the transaction is JSON; it is nft syntax where this host's JSON falls short."""
        return self._transaction.main_is_json

    def diff(self) -> tuple[str, str]:
        """Return what differs, before and after, in nft syntax."""
        sides = [report.difference(table.live, table.desired, table.steps) for table in self._tables.values()]
        return "".join(before for before, _ in sides), "".join(after for _, after in sides)

    def commit(self, kernel: Kernel, first: Sequence[Json] = (), last: Sequence[Json] = ()) -> None:
        """Commit the difference, between the element commands ``first`` and ``last``, as one transaction."""
        self._transaction.commit(kernel, first, last)


def plan_change(
    kernel: Kernel, desired: Ruleset, *, owned: Iterable[TableId] = (), unmanaged: Sequence[str] = ()
) -> Change:
    """Compare a ruleset with the kernel, which is left as it is.

    The ruleset's tables are owned, and so are those in ``owned``, which are deleted if it lacks them. The elements of
    sets whose names match a pattern in ``unmanaged`` are never listed, compared or changed.
    """
    wanted: dict[TableId, Table | None] = dict.fromkeys(owned)
    wanted.update({table_id: _managed_part(table, unmanaged) for table_id, table in desired.tables.items()})
    rehearsal = Rehearsal(desired)
    try:
        return _plan(kernel, wanted, rehearsal, set())
    except UnfaithfulError as error:
        # nft reads some `typeof` maps back from the kernel as another type (`th dport`, for one). A rule on such a
        # map loads only in the batch that declares it, so the map is made again.
        maps = {
            declaration
            for item in error.items
            for key in item.uses
            if (declaration := desired.tables[item.table].declarations.get(key)) and "typeof" in declaration.text
        }
        if not maps:
            raise
        return _plan(kernel, wanted, rehearsal, maps)


def _plan(kernel: Kernel, wanted: dict[TableId, Table | None], rehearsal: Rehearsal, recreate: set[Item]) -> Change:
    existing = kernel.tables()
    tables: dict[TableId, _TableChange] = {}
    for table_id, table in sorted(wanted.items()):
        live = _read_live(kernel, table_id, table, recreate) if table_id in existing else None
        if steps := compare(live, table, recreate):
            tables[table_id] = _TableChange(live, table, steps)
    emptied = {
        (*table_id, step.item.name)
        for table_id, change in tables.items()
        for step in change.steps
        if change.desired
        and step.verb == "add"
        and step.item.kind in SET_KINDS
        and step.item.name not in change.desired.elements
    }
    steps = [step for change in tables.values() for step in change.steps]
    return Change(emptied, tables, prepare(steps, rehearsal, one_batch=bool(recreate)))


def _managed_part(table: Table, unmanaged: Sequence[str]) -> Table:
    managed = {}
    for name, elements in table.elements.items():
        if not any(fnmatchcase(name, pattern) for pattern in unmanaged):
            managed[name] = elements
        elif elements:
            raise NftError(
                f"set {name} of table {' '.join(table.header.table)} is unmanaged, so the elements that the ruleset "
                "gives it would never be loaded; remove them, or let the set be managed"
            )
    return replace(table, elements=managed)


def _read_live(kernel: Kernel, table_id: TableId, wanted: Table | None, recreate: set[Item]) -> Table:
    live = read_table(kernel, table_id)
    for name in wanted.elements if wanted else ():
        if wanted and needs_elements(live, wanted, name, recreate):
            live.elements[name] = [element(table_id, name, value) for value in kernel.elements(*table_id, name)]
    return live
