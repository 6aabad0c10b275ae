"""The file that `nft -f` loads at boot."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from . import report
from .kernel import NftError, TableId
from .model import Ruleset
from .rehearsal import Rehearsal

_HEADER = "# Written by nftfarm.lb.ruleset; edits are overwritten. Loading it replaces these tables and no others.\n"


def boot_text(ruleset: Ruleset, owned: Iterable[TableId] = ()) -> str:
    """Write a self-contained file that replaces the owned tables in one transaction.

    It is made from what the kernel listed, not from the source, whose includes may change and whose
    `flush ruleset` would take other programs' tables along.
    """
    proofs = Rehearsal(ruleset).in_one_batch(item for table in ruleset.tables.values() for item in table.items())
    parts = [_HEADER]
    for table_id in sorted({*ruleset.tables, *owned}):
        # Deleting a table that does not exist is an error, and nft 1.0.6 has no `destroy`.
        parts.append("\ntable {0} {1}\ndelete table {0} {1}\n".format(*table_id))
        if table_id in ruleset.tables:
            parts.append(report.render(proofs[item] for item in ruleset.tables[table_id].items()))
    return "".join(parts)


def read(path: Path) -> str | None:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except FileNotFoundError:
        return None


@contextmanager
def replacing(path: Path, text: str | None) -> Iterator[None]:
    """Replace a file, or remove it for ``None``, if the block succeeds.

    The new content is on disk before the block starts, so a full or read-only disk fails before the kernel changes.
    """
    target = path.resolve()
    try:
        descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    except OSError as error:
        raise NftError(f"cannot write boot_file {path}: {error.strerror}") from error
    staged = Path(name)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            if target.exists():
                old = target.stat()
                os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
            file.write(text or "")
            file.flush()
            os.fsync(descriptor)
        yield
        if text is None:
            path.unlink()
        else:
            staged.replace(target)
    finally:
        staged.unlink(missing_ok=True)
