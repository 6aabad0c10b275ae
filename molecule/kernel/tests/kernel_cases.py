"""A farm of each topology, in each of its families."""

import pytest

from farms import FARMS


def cases_of(*names):
    return [(FARMS[name], family) for name in names for family in FARMS[name].vips]


def each_of(cases):
    return pytest.mark.parametrize(("farm", "family"), cases, ids=[f"{farm.name}-ipv{n}" for farm, n in cases])


CASES = cases_of("snat", "dnat", "stateless_nat", "dsr", "l3dr", "ipip")
OFFLOADED = cases_of("offload_snat", "offload_dnat")
each_case = each_of(CASES)
