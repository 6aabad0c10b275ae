#!/usr/bin/python
"""Take one step of the backend role."""

from __future__ import annotations

DOCUMENTATION = r"""
module: backend_step
short_description: Take one step of the backend role
description:
  - Internal to the collection's roles; its interface may change in any release.
author: The nftfarm maintainers
options:
  step:
    description:
      - V(survey) reads and checks the host's network, and V(prepare) adds what its farms need.
      - V(release) drops what the balancers of this run no longer send, and V(settle) drops it regardless.
    type: str
    choices: [survey, prepare, release, settle]
    required: true
"""

EXAMPLES = r"""
- name: Use it through the role
  ansible.builtin.import_role:
    name: nftfarm.lb.backend
"""
