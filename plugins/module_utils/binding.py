"""Reaches the distribution's nftables binding from whichever Python Ansible chose."""

from __future__ import annotations

from importlib.util import find_spec

from ansible.module_utils.common.respawn import has_respawned, probe_interpreters_for_module, respawn_module


def reach_binding() -> bool:
    """Whether the binding is there. If only the system's Python has it, the module runs again under that one."""
    if find_spec("nftables"):
        return True
    if not has_respawned() and (interpreter := probe_interpreters_for_module(["/usr/bin/python3"], "nftables")):
        respawn_module(interpreter)
    return False
