"""Ansible's variables, as the inventory readers want them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.template import Templar

from .inventory.faults import BadValueError

_CONNECTION = {"ansible_host": "ansible_ssh_host", "ansible_port": "ansible_ssh_port"}


class AnsibleInventory:
    def __init__(self, task_vars: Mapping[str, Any], templar: Templar) -> None:
        self._hostvars = task_vars["hostvars"]
        self._templar = templar
        self.groups: Mapping[str, Sequence[str]] = {
            str(group): [str(host) for host in hosts] for group, hosts in task_vars["groups"].items()
        }
        beside = [Path(task_vars[name]) for name in ("inventory_dir", "playbook_dir") if task_vars.get(name)]
        self.directories = [place for directory in beside for place in (directory, directory / "files")]
        # Play and role variables are in no host's hostvars, and hold for every host.
        own = self._hostvars.raw_get(task_vars["inventory_hostname"])
        self._play_vars = {name: value for name, value in task_vars.items() if name not in own or own[name] != value}
        self._overrides = {name: value for name, value in self._play_vars.items() if name.startswith("lb_")}
        self._written: dict[str, dict[str, object]] = {}

    def written(self, host: str) -> Mapping[str, object]:
        if host not in self._written:
            variables = self._hostvars.raw_get(host)
            ours = {str(name): value for name, value in variables.items() if name.startswith("lb_")}
            for name, alias in _CONNECTION.items():
                ours.update((name, variables[key]) for key in (name, alias) if key in variables)
            self._written[host] = ours | self._overrides
        return self._written[host]

    def value(self, host: str, name: str) -> object:
        written = self.written(host)[name]
        try:
            return _plain(written)
        except _NeedsTemplatingError:
            pass
        variables = {**self._play_vars, **self._hostvars.raw_get(host), **self._overrides, "hostvars": self._hostvars}
        try:
            return _plain(self._templar.copy_with_new_env(available_variables=variables).template(written), final=True)
        except AnsibleError as error:
            raise BadValueError(f"cannot be worked out: {error.message.rstrip('.')}; correct the template") from error


class _NeedsTemplatingError(Exception):
    pass


def _plain(value: object, *, final: bool = False) -> object:
    """A copy without Ansible's tags. Most values hold no template, and asking the templar about each is slow."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, str) and (final or "{" not in value):
        return value.encode().decode()
    if isinstance(value, Mapping):
        return {_plain(key, final=True): _plain(item, final=final) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, final=final) for item in value]
    if final:
        return str(value)
    raise _NeedsTemplatingError
