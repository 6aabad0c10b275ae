"""Compare nftables rulesets with the kernel's and commit the difference.

A ruleset goes through ``sandbox`` (validate), ``diff`` (compare), ``rehearsal`` (prove that it can be sent) and
``change`` (commit). Only ``kernel`` talks to libnftables. Nothing here imports Ansible: hosts run a copy.
"""
