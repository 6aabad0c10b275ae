#!/usr/bin/python
"""Convert another balancer's configuration into an inventory."""

from __future__ import annotations

DOCUMENTATION = r"""
module: migrate
short_description: Convert the configuration of keepalived, IPVS or nftlb into an inventory
description:
  - Reads a C(keepalived.conf), the output of C(ipvsadm-save) or a JSON file of nftlb, and tells them apart by itself.
  - Writes C(hosts.yml), C(group_vars/balancers.yml) and C(report.txt), which lists each setting as kept, approximated
    or unsupported. What the collection would refuse is reported and left out.
  - Runs on the controller and touches no host. Check mode writes nothing.
author: The nftfarm maintainers
requirements:
  - lark, on the controller
options:
  src:
    description: The file to convert. A relative path starts in the directory in which Ansible was started.
    type: path
    required: true
  dest:
    description: The inventory's directory, which is made if it is missing. A relative path starts as for O(src).
    type: path
    required: true
  balancers:
    description:
      - The addresses or host names of the new balancers.
      - By default they are keepalived's C(unicast_src_ip) and its peers, or else a placeholder.
    type: list
    elements: str
    default: []
  config_id:
    description: The name that keepalived's conditional lines, which begin with C(@), are compared with.
    type: str
  force:
    description: Whether to replace files in O(dest) that differ from the result.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Convert a director's configuration
  nftfarm.lb.migrate:
    src: keepalived.conf
    dest: inventory
    balancers: [10.0.0.2, 10.0.0.3]
"""

RETURN = r"""
software:
  description: What the file was taken for, which is V(keepalived), V(ipvsadm) or V(nftlb).
  type: str
  returned: success
farms:
  description: The names of the farms that are ready to serve.
  type: list
  elements: str
  returned: success
counts:
  description: How many settings were kept, approximated and unsupported.
  type: dict
  returned: success
  sample: {kept: 41, approximated: 3, unsupported: 1}
report:
  description: The text of C(report.txt).
  type: str
  returned: success
summary:
  description: The first unsupported settings and things to do, for people to read.
  type: dict
  returned: success
"""
