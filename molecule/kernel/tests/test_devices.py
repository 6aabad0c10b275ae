"""A balancer whose addresses stand on a bond, on a VLAN, and on a VLAN of a bond."""

import json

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
