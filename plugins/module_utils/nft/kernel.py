"""The one layer that talks to libnftables."""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

Json = dict[str, Any]
TableId = tuple[str, str]

# libnftables keeps its cache of device names in globals, which threads in different namespaces must not share.
_LIBRARY = threading.Lock()
_NUMBERED = re.compile(r'(\d+)(?: counter packets (\d+) bytes (\d+))?(?: comment "[^"]*")? : ([^,} ]+(?: [^,} ]+)?)')


class NftError(Exception):
    """A failure, with a message fit for an operator."""


class Kernel:
    """The nftables state of the calling thread's network namespace."""

    def __init__(self) -> None:
        try:
            import nftables  # noqa: PLC0415 - the pure layers must import where the binding is missing

            self._nft = nftables.Nftables()
        except (ImportError, OSError) as error:
            raise NftError(f"cannot load the nftables binding ({error}); install python3-nftables") from error
        self._afterword: tuple[list[Json], str] = ([], "")

    @contextmanager
    def sparing(self, empty_chain: tuple[str, str, str] | None = None) -> Iterator[None]:
        """Commit without reading the host's interval sets first, which takes many seconds if one is large.

        No element of an interval set can then be deleted. With a chain, only its table can be changed, and the rules
        are not read either.
        """
        # What a batch lists decides what nft reads for all of it.
        listed: list[Json] = [{"list": {"ruleset": {"family": "arp"}}}]
        if empty_chain:
            listed.append({"list": {"chain": dict(zip(("family", "table", "name"), empty_chain, strict=True))}})
        self._afterword = (listed, "list ruleset arp\n")
        try:
            yield
        finally:
            self._afterword = ([], "")

    def tables(self) -> set[TableId]:
        """Return the family and name of every table."""
        # On nft 1.0.6 `list tables` fetches every element of every set. This prints the same headings and does not.
        return set(re.findall(r"^table (\S+) (.+) \{$", self._call("list flowtables"), re.MULTILINE))

    def elements(self, family: str, table: str, name: str) -> list[Any]:
        """Return the elements of one set or map, in libnftables JSON."""
        target = {"family": family, "table": table, "name": name}
        failure = None
        for kind in ("map", "set"):
            try:
                return list(self._query([{"list": {kind: target}}])[-1][kind].get("elem", []))
            except NftError as error:
                failure = error
        raise NftError(f"cannot list set or map {name} of table {family} {table}: {failure}")

    def numbered_elements(self, family: str, table: str, name: str) -> list[tuple[str, str, str, str]]:
        """Return the key, packets, bytes and value of each element of a map from numbers: twice as fast as JSON."""
        return _NUMBERED.findall(self._call(f"list map {family} {table} {name}").partition("elements = {")[2])

    def counters(self, table: TableId) -> dict[str, int]:
        """Return the packets that each named counter of a table has seen."""
        wanted = {"list": {"counters": {"table": {"family": table[0], "name": table[1]}}}}
        # Alone, it would fetch every element of every set.
        listed = self._query([{"list": {"ruleset": {"family": "arp"}}}, wanted], terse=True)
        # nft 1.0.6 lists those of every table.
        counters = (item["counter"] for item in listed if "counter" in item)
        return {item["name"]: item["packets"] for item in counters if (item["family"], item["table"]) == table}

    def chains(self) -> list[Json]:
        """Return the declaration of every chain."""
        return [item["chain"] for item in self._query([{"list": {"chains": {}}}], terse=True) if "chain" in item]

    def rules_of(self, family: str, table: str, chain: str) -> list[str]:
        """Return the rules of one chain, in nft syntax."""
        listed = self._call(f"list ruleset arp\nlist chain {family} {table} {chain}", terse=True)
        return re.findall(r"^\t\t(?!type \S+ hook )(\S.*)$", listed.rpartition("\n\tchain ")[2], re.MULTILINE)

    def run(self, commands: Sequence[Json]) -> None:
        """Commit JSON commands as one transaction."""
        if commands:
            self._call(_document([*commands, *self._afterword[0]]), as_json=True, terse=bool(self._afterword[0]))

    def run_text(self, text: str, *, dry_run: bool = False, include_dir: str | None = None) -> None:
        """Commit nft syntax as one transaction. An error quotes the offending line."""
        # Only errors in a file carry the right line; for a buffer nft 1.0.6 quotes the first.
        with os.fdopen(os.memfd_create("ruleset"), "w", encoding="utf-8") as file, _LIBRARY:
            file.write(f"{text}\n{self._afterword[1]}")
            file.flush()
            path = f"/proc/self/fd/{file.fileno()}"
            self._configure(dry_run=dry_run, terse=bool(self._afterword[1]))
            if include_dir:
                self._nft.add_include_path(include_dir.encode())
            status, _, error = self._nft.cmd_from_file(path.encode())
        if status:
            raise NftError(_message(error).replace(f"{path}:", "line "))

    def listing(self, table: TableId, *, with_elements: bool) -> tuple[list[Json], str, str]:
        """List a table three ways: JSON, nft syntax with handles, and the netlink instructions of its rules."""
        family, name = table
        terse = not with_elements
        # nft 1.0.6 fetches elements despite terse, except for `list ruleset`. In one batch with a narrower command
        # the cache is both terse and filtered to one table, so the other family's ruleset is read as empty.
        other = "bridge" if family == "arp" else "arp"
        prefix = [{"list": {"ruleset": {"family": other}}}] * terse
        try:
            command = f"list ruleset {other}\n" * terse + f"list table {family} {name}"
            output = self._call(command, terse=terse, annotated=True)
        except NftError:
            # After `list`, a name such as `limits` or `maps` is read as a keyword.
            output = self._call(f"list ruleset {family}", terse=terse, annotated=True)
        instructions, found, rest = f"\n{output}".partition(f"\ntable {family} {name} {{")
        if not found:
            raise NftError(f"table {family} {name} was deleted while it was read")
        text = rest.partition("\n}\n")[0] + "\n"

        header = {"table": {"family": family, "name": name}}
        if not re.search(r"^\tflags ", text, re.MULTILINE):
            return self._query([*prefix, {"list": header}], terse=terse), text, instructions + "\n"
        # Older libraries free a table's flags before they print them as JSON, so it is listed piece by piece.
        entries: list[Json] = [header]
        for kind, piece in re.findall(r"^\t(\S.*) (\S+) \{ # handle \d+$", text, re.MULTILINE):
            target = {"family": family, "table": name, "name": piece}
            entries += self._query([*prefix, {"list": {kind: target}}], terse=terse)
        return entries, text, instructions + "\n"

    def _query(self, commands: Sequence[Json], *, terse: bool = False) -> list[Json]:
        last_answer = self._call(_document(commands), as_json=True, terse=terse).rstrip("\n").rpartition("\n")[2]
        return list(json.loads(last_answer)["nftables"])

    def _call(self, command: str, **options: bool) -> str:
        with _LIBRARY:
            self._configure(**options)
            status, output, error = self._nft.cmd(command.encode())
        if status:
            raise NftError(_message(error))
        return str(output.decode(errors="replace"))

    def _configure(
        self, *, as_json: bool = False, terse: bool = False, annotated: bool = False, dry_run: bool = False
    ) -> None:
        self._nft.set_json_output(as_json)
        self._nft.set_terse_output(terse)
        self._nft.set_handle_output(annotated)
        self._nft.set_debug(["netlink"] if annotated else [])
        self._nft.set_dry_run(dry_run)


def _document(commands: Sequence[Json]) -> str:
    return json.dumps({"nftables": list(commands)})


def _message(error: bytes) -> str:
    text = error.decode(errors="replace").replace("internal:0:0-0: ", "")
    # A failed JSON transaction repeats one sentence for each of its commands.
    message = "\n".join(dict.fromkeys(part.strip("\n") for part in text.split("\n\n") if part.strip()))
    if "Operation not permitted" in message:
        message += "\nnftables needs root, and a table that another program owns cannot be changed."
    return message or "nft failed and gave no reason"
