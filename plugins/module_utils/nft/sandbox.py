"""Let the real kernel validate and normalise a ruleset, away from the host's own."""

from __future__ import annotations

import json
import re
import socket
from functools import partial

from . import syntax
from .kernel import Json, Kernel, NftError, TableId
from .listing import declaration, read_table
from .model import Item, Ruleset, Table
from .namespace import in_sandbox, rename_device
from .source import Source

# Far from any index that a rule could give as a number.
_FIRST_STAND_IN_INDEX = 1 << 24
_UNKNOWN_DEVICE = re.compile(r":(\d+)-(\d+): Error: Interface does not exist\n(.*)")
_DEVICE_NAME = re.compile(r"(?!all$|default$)(?=.*[A-Za-z])[\w.@-]{1,15}", re.ASCII)


def compile_ruleset(
    source: str | Json, *, skip_absent_devices: bool = False, include_dir: str | None = None
) -> Ruleset:
    """Load nft syntax or JSON in a throw-away network namespace, and return what the kernel made of it.

    A device that this host lacks is an error. With ``skip_absent_devices`` the hooks, rules and elements that need
    it are left out instead.
    """
    written = Source(source, include_dir)
    expected = written.device_words()
    while True:
        devices, missing = _stand_ins(written, expected)
        # Renamed after the load, a stand-in shows in exactly the rules that hold its index, not in `iifname` matches.
        aliases = {f"absent~{number}~": name for number, name in enumerate(missing)}
        try:
            tables = in_sandbox(devices, partial(_load_and_list, written, aliases))
            break
        except NftError as error:
            # Devices also stand where no keyword gives them away, such as among the elements of a set.
            named = _unknown_devices(str(error))
            if named <= expected:
                raise
            expected |= named
    absent: dict[str, Item] = {}
    for table in tables.values():
        _check_flags(table.header, written)
        if aliases:
            absent.update(_leave_out(table, aliases))
    if absent and not skip_absent_devices:
        raise NftError(
            "\n".join(
                f"device {name} does not exist on this host; {' '.join(item.key)} of table {' '.join(item.table)} "
                "needs it"
                for name, item in sorted(absent.items())
            )
        )
    present = {name: index for name, index in devices.items() if name not in missing}
    return Ruleset(tables, written, frozenset(absent), present)


def _stand_ins(source: Source, expected: set[str]) -> tuple[dict[str, int], list[str]]:
    """Choose the stand-ins and their indexes, and say which of them the host lacks."""
    host = {name: index for index, name in socket.if_nameindex()}
    missing = sorted(word for word in expected - host.keys() if _DEVICE_NAME.fullmatch(word))
    names = sorted(host.keys() & source.words()) + missing
    by_number = {name: index for name, index in host.items() if str(index) in expected}
    return {name: _FIRST_STAND_IN_INDEX + number for number, name in enumerate(names)} | by_number, missing


def _unknown_devices(message: str) -> set[str]:
    return {line[int(start) - 1 : int(end)].strip('"') for start, end, line in _UNKNOWN_DEVICE.findall(message)}


def _load_and_list(source: Source, aliases: dict[str, str], kernel: Kernel) -> dict[TableId, Table]:
    _load(source, kernel)
    for alias, name in aliases.items():
        rename_device(name, alias)
    return {table: read_table(kernel, table, with_elements=True) for table in sorted(kernel.tables())}


def _load(source: Source, kernel: Kernel) -> None:
    try:
        source.load(kernel)
    except NftError as error:
        # nft does not say where in a JSON document it failed. The shortest beginning that fails ends at the culprit.
        good, bad = 0, len(source.commands)
        while bad - good > 1:
            middle = (good + bad) // 2
            try:
                kernel.run(source.commands[good:middle])
                good = middle
            except NftError:
                bad = middle
        if bad:
            raise NftError(f"command {bad}: {error}\n{json.dumps(source.commands[good])[:1000]}") from error
        raise


def _check_flags(header: Item, source: Source) -> None:
    name = " ".join(header.table)
    if "owner" in syntax.flags(header.text):
        raise NftError(f"table {name}: `flags owner` would tie it to this process, and end it with the run")
    if source.json_table_flags(header.table) and not syntax.flags(header.text):
        raise NftError(
            f"table {name}: this host's nft ignores a table's flags in JSON; write the ruleset in nft syntax"
        )


def _leave_out(table: Table, aliases: dict[str, str]) -> dict[str, Item]:
    """Remove whatever needs an absent device, and return one such item for each device."""
    needed: dict[str, Item] = {}
    # Older kernels follow the renaming in a hook, newer ones keep the name that it was given.
    hook_names = aliases | {name: name for name in aliases.values()}
    for key, item in list(table.declarations.items()):
        hooks = syntax.devices(item.text) if item.kind in ("chain", "flowtable") else []
        left = [name for name in hooks if name not in hook_names]
        if left == hooks:
            continue
        needed.update({hook_names[name]: item for name in hooks if name in hook_names})
        if left or item.kind == "flowtable":
            table.declarations[key] = declaration(
                item.kind, item.table, item.json, syntax.with_devices(item.text, left)
            )
        else:
            del table.declarations[key], table.rules[item.name]
    for contents in (*table.rules.values(), *table.elements.values()):
        users = [(name, item) for item in contents for alias, name in aliases.items() if alias in item.text]
        needed.update(users)
        dropped = {item for _, item in users}
        contents[:] = [item for item in contents if item not in dropped]
    return needed
