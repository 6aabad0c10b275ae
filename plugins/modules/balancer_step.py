#!/usr/bin/python
"""Take one step of the balancer role."""

from __future__ import annotations

DOCUMENTATION = r"""
module: balancer_step
short_description: Take one step of the balancer role
description:
  - Internal to the collection's roles; its interface may change in any release.
author: The nftfarm maintainers
options:
  step:
    description:
      - V(survey) reads the host's network, and V(apply) renders and applies its farms.
      - V(introduce) surveys a new balancer again, and gives it a key for its cluster.
      - V(inform) tells a balancer outside the play's batch of a peer that it does not know yet.
      - V(forget) drops the host's note of backends that have been cleaned since.
    type: str
    choices: [survey, introduce, inform, apply, forget]
    required: true
"""

EXAMPLES = r"""
- name: Use it through the role
  ansible.builtin.import_role:
    name: nftfarm.lb.balancer
"""
