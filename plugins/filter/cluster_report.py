"""Lays the balancers' statuses side by side."""

from __future__ import annotations

DOCUMENTATION = r"""
name: cluster_report
short_description: Lay the balancers' statuses side by side
description:
  - Internal to the playbook C(nftfarm.lb.status); its interface may change in any release.
author: The nftfarm maintainers
options:
  _input:
    description: By balancer, what C(nftfarm status --json) printed, or nothing.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Use it through the playbook
  ansible.builtin.import_playbook: nftfarm.lb.status
"""

RETURN = r"""
_value:
  description: The lines of the C(table), and the C(disagreements).
  type: dict
"""

from typing import Any

from ..plugin_utils.run.cluster_report import report


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"cluster_report": report}
