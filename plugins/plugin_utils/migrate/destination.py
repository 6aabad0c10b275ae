"""Puts an inventory's files in place, without losing anyone's work."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from .source import MigrationError


def write(directory: Path, files: Mapping[str, str], *, force: bool, pretend: bool) -> bool:
    """Tell whether anything changes."""
    wanted = {directory / name: text.encode() for name, text in files.items()}
    try:
        due = [path for path, content in wanted.items() if not path.exists() or path.read_bytes() != content]
        if (edited := [str(path) for path in due if path.exists()]) and not force:
            raise MigrationError(f"would overwrite {', '.join(edited)}; choose another dest, or add -e force=true")
        if in_the_way := next((up for path in due for up in path.parents if up.is_file()), None):
            raise MigrationError(f"{in_the_way} is a file, where a directory is needed; choose another dest")
        for path in () if pretend else due:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(wanted[path])
    except OSError as error:
        raise MigrationError(f"cannot write {error.filename or directory}: {error.strerror}") from None
    return bool(due)


def strangers(directory: Path, files: Mapping[str, str]) -> list[str]:
    """What else is there, which Ansible may take for a part of the inventory."""
    ours = {Path(name) for name in files} | {Path(name).parent for name in files}
    found = (path.relative_to(directory) for pattern in ("*", "group_vars/*") for path in directory.glob(pattern))
    return sorted(str(path) for path in found if path not in ours and not path.name.startswith("."))
