#!/usr/bin/python
"""Validate the farms on the controller."""

from __future__ import annotations

DOCUMENTATION = r"""
module: plan
short_description: Validate the farms on the controller
description:
  - Internal to the collection's roles; its interface may change in any release.
  - Reads every C(lb_farm_*) variable, and fails with all faults at once. Touches no host.
author: The nftfarm maintainers
options:
  step:
    description:
      - V(start) begins a run, and V(refresh) reads the inventory again within one.
      - V(confirm) holds the plan against what the balancers have reported.
      - V(offers) lists what the farms serve.
    type: str
    choices: [start, refresh, confirm, offers]
    required: true
"""

EXAMPLES = r"""
- name: Use it through the role
  ansible.builtin.import_role:
    name: nftfarm.lb.balancer
"""
