import pytest
from clustering import settled
from clusters import GATEWAYS, PAIR, VIP


@pytest.fixture(scope="session")
def routed(lab):
    for name in ("back1", "back2"):
        lab[name].run("; ".join(f"ip route replace default via {gateway}" for gateway in GATEWAYS))


@pytest.fixture
def pair(lab, routed):
    """The balancer that serves, then the other."""
    return settled(lab, PAIR, VIP)
