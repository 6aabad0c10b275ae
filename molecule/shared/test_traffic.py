"""Every farm of the scenario, in every family and protocol, after a reboot of all its hosts."""

import pytest

from farms import FARMS, MANAGED_HOSTS, cases
from lab.neighbours import who_has

# Even a random scheduler misses one of three backends less than once in a billion such series.
SOURCE_PORTS = range(20000, 20060)


@cases("tcp", "udp", "sctp")
def test_every_backend_answers(client, farm, family, protocol):
    answers = client.ask_from(SOURCE_PORTS, farm.vips[family], farm.ports[0], protocol)
    assert {answer.backend for answer in answers} == farm.backends


@cases("tcp", "udp", "sctp", "other")
def test_backends_see_the_client_unless_the_farm_is_snat(lab, client, farm, family, protocol):
    answers = client.ask_from(SOURCE_PORTS, farm.vips[family], farm.ports[0], protocol)
    source = lab[farm.holder] if farm.topology == "snat" else client.node
    own = {str(address.ip) for leg in source.interfaces for address in leg.addresses}
    assert {answer.client for answer in answers} <= own


@cases("tcp", "udp", "sctp")
def test_each_port_reaches_its_backend_port(client, farm, family, protocol):
    reached = {port: client.ask(farm.vips[family], port, protocol).port for port in farm.ports}
    assert reached == {port: farm.backend_port or port for port in farm.ports}


@cases("tcp")
def test_a_connection_carries_a_large_body_and_keeps_its_backend(client, farm, family, protocol):
    with client.connect(farm.vips[family], farm.ports[0]) as flow:
        backend = flow.ask().backend
        assert flow.download(1_000_000) == 1_000_000
        assert flow.ask().backend == backend


@pytest.mark.parametrize(("farm", "vip"), [(name, vip) for name, farm in FARMS.items() for vip in farm.vips.values()])
def test_only_one_balancer_answers_for_a_vip(lab, farm, vip):
    assert who_has(lab["router"], vip) == {lab[FARMS[farm].holder].interfaces[0].mac}


@pytest.mark.parametrize("name", MANAGED_HOSTS)
def test_no_unit_failed_at_boot(host, name):
    assert host(name).check_output("systemctl list-units --failed --no-legend") == ""
