"""Marks, as a table of another owner sees them on the way to the server."""

from collections import defaultdict

import pytest
from featured import ask, each, flow_from, source, watching

FOREIGN = 0x50000
RULES = f"""
set marks {{ typeof meta mark . meta mark; flags dynamic; counter; }}
chain first {{ type filter hook ingress device eth0 priority -400; th dport != 22 meta mark set {FOREIGN}; }}
chain out {{ type filter hook egress device eth1 priority 0; meta mark != 0 add @marks {{ meta mark . meta mark }}; }}
"""
DELIVERED = """
set marks { typeof meta mark . meta mark; flags dynamic; counter; }
chain in { type filter hook input priority 100;
  iif eth0 tcp dport != 22 ct state != invalid add @marks { meta mark . meta mark }; }
"""


@pytest.fixture(scope="module")
def marks(lab):
    """Gives what marks the packets have had since it was last called, without the foreign bits, which must be there."""
    balancer = lab["lb1"]
    with watching(balancer, "netdev", RULES) as sent, watching(balancer, "inet", DELIVERED) as delivered:
        last = {}

        def since(farm):
            is_local = farm.topology == "local"
            before, now = last.get(is_local, {}), (delivered if is_local else sent)("marks")
            last[is_local] = now
            return {key[0] ^ FOREIGN for key, count in now.items() if count > before.get(key, 0)}

        yield since


@each("gated")
def test_a_counted_series_gives_each_of_its_marks_in_turn(outside, marks, farm, family):
    marks(farm)
    for _ in range(4):
        ask(outside, source(family, 28), farm)
    assert marks(farm) == {0x10, 0x11, 0x12, 0x13}


@each("counted")
def test_a_random_series_gives_all_its_marks(outside, marks, farm, family):
    marks(farm)
    for number in range(130, 170):
        ask(outside, source(family, number), farm)
    assert marks(farm) == {0x20, 0x21}


@each("marked")
def test_a_hashed_series_spreads_and_a_backends_own_mark_comes_first(outside, marks, farm, family):
    ports = defaultdict(list)
    for port in range(21000, 21080):
        ports[ask(outside, source(family, 10), farm, source_port=port).backend].append(port)
    for backend, its_ports in ports.items():
        marks(farm)
        for port in its_ports:
            ask(outside, source(family, 10), farm, source_port=port)
        assert marks(farm) == ({0x800} if backend == "web1" else {0x100, 0x101, 0x102, 0x103})
    assert len(ports) == (1 if farm.topology == "local" else 2)


@each("marked", "counted", "symmetric")
def test_a_connection_keeps_one_mark(outside, marks, farm, family):
    marks(farm)
    with flow_from(outside, source(family, 29), farm, source_port=21100) as flow:
        for _ in range(20):
            flow.ask()
    [mark] = marks(farm)
    assert (
        mark
        in {"marked": (0x800, *range(0x100, 0x104)), "counted": (0x20, 0x21), "symmetric": (0x40,)}[
            farm.name.partition("_")[0]
        ]
    )
