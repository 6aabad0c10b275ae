import json

import pytest
from loading import EVERY_TOPOLOGY, Held, statuses

from lab.process import wait_for

GATEWAYS = ("10.0.1.1", "fd00:1::1")


@pytest.fixture(scope="session")
def routed(lab):
    for name in ("back1", "back2", "back3"):
        lab[name].run("; ".join(f"ip route replace default via {gateway}" for gateway in GATEWAYS))

    def all_serve():
        found = (statuses(lab[name]) for name in ("lb1", "lb2"))
        return all(b["serves"] for each in found for service in EVERY_TOPOLOGY for b in each[service].values())

    wait_for(all_serve, "every backend to serve")


@pytest.fixture
def pair(lab, routed):
    """The balancer that serves, then the other, once they agree on that."""
    order = []

    def is_settled():
        reports = {
            name: json.loads(lab[name].run("cat /run/nftfarm/cluster.json", check=False).stdout or "null")
            for name in ("lb1", "lb2")
        }
        if not all(reports.values()):
            return False
        order[:] = sorted(reports, key=lambda name: not reports[name]["own"]["serving"])
        leader, other = reports[order[1]]["peers"][order[0]], reports[order[0]]["peers"][order[1]]
        return leader and other and leader["serving"] and other["fit"] and not other["serving"]

    wait_for(is_settled, "the balancers to settle")
    return [lab[name] for name in order]


@pytest.fixture
def balancer(pair):
    return pair[0]


@pytest.fixture
def held(lab):
    with Held(lab["client"]) as connections:
        yield connections
