"""What the scenario's hosts let through besides their farms."""

import pytest

from farms import FARMS
from lab.client import Client
from stage import answers, backends_of, both_families

SSH = 22


@both_families
@pytest.mark.parametrize("name", [name for name, farm in FARMS.items() if "other" not in farm.protocols])
def test_a_port_that_no_farm_serves_is_refused_and_does_not_reach_sshd(lab, client, name, family):
    with client.connect(lab[FARMS[name].holder].address(family), SSH) as flow:
        assert flow.socket.recv(4) == b"SSH-"
    with pytest.raises(ConnectionRefusedError):
        client.ask(FARMS[name].vips[family], SSH)


@both_families
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_forwarding_does_not_open_the_backends_network_to_outsiders(lab, protocol, family):
    # The router sends that network to lb1, and the port belongs to no farm.
    address = lab["back1"].address(family)
    assert Client(lab["back2"]).ask(address, 8089, protocol).backend == "back1"
    assert not answers(lab["client"], address, 8089, protocol)


@both_families
def test_a_host_that_is_no_backend_cannot_route_through_the_balancer(lab, family):
    assert not answers(lab["inner"], lab["far1"].address(family))


@both_families
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
@pytest.mark.parametrize("backend", ["back1", "deep1"])
def test_a_backends_own_traffic_passes_the_balancer(lab, backend, protocol, family):
    answer = Client(lab[backend]).ask(lab["far1"].address(family), 80, protocol)
    assert (answer.backend, answer.client) == ("far1", lab[backend].address(family))


@both_families
@pytest.mark.parametrize("protocol", ["tcp", "udp", "sctp"])
def test_an_l3dr_backend_still_takes_direct_connections_from_the_same_ports(lab, client, protocol, family):
    ports, address = range(21000, 21030), FARMS["l3dr"].vips[family]
    assert "far1" in backends_of(client.ask_from(ports, address, 80, protocol))
    assert backends_of(client.ask_from(ports, lab["far1"].address(family), 80, protocol)) == {"far1"}
    assert "far1" in backends_of(client.ask_from(ports, address, 80, protocol))
