"""The host's files: what was declared, and the ledger of what we changed."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypedDict, cast

from .declared import Declared, Side
from .errors import HostError

CONFIG_DIRECTORY = Path("/etc/nftfarm")
STATE_DIRECTORY = Path("/var/lib/nftfarm")
LEDGER = STATE_DIRECTORY / "ledger.json"
FORMAT = 1


class DamagedError(HostError):
    pass


class Ledger(TypedDict):
    sysctls: dict[str, list[int]]  # name: [what it was, what we made it], oldest first
    vips: dict[str, dict[str, str]]  # side: {address: device}


def declared_path(side: Side) -> Path:
    return CONFIG_DIRECTORY / f"{side}.json"


def read_declared(side: Side) -> Declared | None:
    return cast("Declared | None", _read(declared_path(side)))


def read_declared_if_whole(side: Side) -> Declared | None:
    """For a run, which is about to write the file anew."""
    try:
        return read_declared(side)
    except DamagedError:
        return None


def read_ledger() -> Ledger:
    return cast("Ledger", _read(LEDGER) or {"sysctls": {}, "vips": {}})


def write_ledger(ledger: Ledger) -> None:
    ledger["vips"] = {side: held for side, held in ledger["vips"].items() if held}
    if ledger != read_ledger():
        replace(LEDGER, serialise(ledger) if any(ledger.values()) else None)


def serialise(content: Any) -> str:
    return json.dumps({"format": FORMAT, **content}) + "\n"


def _read(path: Path) -> dict[str, Any] | None:
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise DamagedError(f"{path} is damaged ({error}); delete it and run the playbook again") from error
    if content.pop("format", None) != FORMAT:
        raise HostError(f"{path} was written by a later release of nftfarm.lb; upgrade the collection")
    return content


@contextmanager
def replacing(path: Path, text: str | None) -> Iterator[None]:
    """Replace the file, or with None delete it, only if the block succeeds. A full disk fails before the block."""
    if text is None:
        yield
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    try:
        with draft.open("w", encoding="utf-8") as file:
            os.fchmod(file.fileno(), 0o644)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        yield
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def replace(path: Path, text: str | None) -> None:
    with replacing(path, text):
        pass


@contextmanager
def locked() -> Iterator[None]:
    """One reconciler at a time. Only root can open the directory's lock, so no user can stall it."""
    STATE_DIRECTORY.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(STATE_DIRECTORY, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def remove_state_directory_if_empty() -> None:
    with suppress(OSError):
        STATE_DIRECTORY.rmdir()
