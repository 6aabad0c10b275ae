"""A balancer whose addresses stand on a bond, on a VLAN, and on a VLAN of a bond."""

import json
from contextlib import ExitStack

import pytest
from kernel_cases import CASES, each_case

from lab.echo.protocol import Answer

# One of two backends is missed once in half a billion such series.
REQUESTS = 30

ASK = f"""
import json, socket, sys
for address, port in json.load(sys.stdin):
    for _ in range({REQUESTS}):
        with socket.create_connection((address, port), timeout=15) as connection:
            connection.sendall(address.encode() + b"\\n")
            print(connection.makefile().readline(), end="")
"""


@pytest.fixture(scope="module")
def answers_on_a_vlan(lab):
    targets = [(farm.vips[family], farm.ports[0]) for farm, family in CASES]
    output = lab["caller"].run(f"python3 -c '{ASK}'", stdin=json.dumps(targets)).stdout
    return [Answer.decode(line) for line in output.splitlines()]


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
@each_case
def test_a_client_on_the_bond_reaches_every_backend(client, farm, family, protocol):
    answers = client.ask_from(range(20000, 20000 + REQUESTS), farm.vips[family], farm.ports[0], protocol)
    assert {answer.backend for answer in answers} == farm.backends


@each_case
def test_a_client_on_a_vlan_reaches_every_backend(answers_on_a_vlan, farm, family):
    assert {answer.backend for answer in answers_on_a_vlan if answer.echo == farm.vips[family]} == farm.backends


def test_connections_outlive_the_active_card_of_each_bond(lab, client):
    active = "cat /sys/class/net/bond*/bonding/active_slave"
    with ExitStack() as stack:
        pools = [stack.enter_context(client.hold(8, farm.vips[family], farm.ports[0])) for farm, family in CASES]
        flows = [flow for pool in pools for flow in pool]
        before = [flow.ask().backend for flow in flows]
        cards = lab["lb1"].run(active).stdout.split()

        lab["lb1"].run("; ".join(f"ip link set {card} down" for card in cards))
        stack.callback(lab["lb1"].run, "; ".join(f"ip link set {card} up" for card in cards))

        assert [flow.ask().backend for flow in flows] == before
        assert len(set(lab["lb1"].run(active).stdout.split()) - set(cards)) == 2
        assert {flow.download(100_000) for flow in flows[::8]} == {100_000}
