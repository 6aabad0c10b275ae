"""Every farm of the scenario's inventory, in each of its families."""

import pytest

from farms import FARMS

CASES = [(farm, family) for farm in FARMS.values() for family in farm.vips]
each_case = pytest.mark.parametrize(("farm", "family"), CASES, ids=[f"{farm.name}-ipv{n}" for farm, n in CASES])
