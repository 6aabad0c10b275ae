"""Who gets a connection: schedulers, weights, and pools whose backends are reached in different ways."""

from collections import Counter
from itertools import pairwise

import pytest

from lab.client import Client
from lab.description import Host
from stage import TOPOLOGIES, backends_of, both_families, farm, staged, vip, vips

# A reply to stateless_nat shows only a backend's address and port, so farms that take every port need their own.
SPARE = {
    f"spare{number}": Host({"back": 20 + number}, routes={"default": "lb1"}, serves=True) for number in (1, 2, 3, 4)
}
WEIGHTED = dict(zip(TOPOLOGIES, range(100, 105), strict=True))
EVERYTHING = dict(zip(TOPOLOGIES, range(110, 115), strict=True))
TWO_LINKS = {"snat": 120, "dsr": 121, "l3dr": 122}
TWO_PORTS = {"snat": 130, "dnat": 131, "stateless_nat": 132}
TWO_VIPS = {"snat": (140, 141), "dnat": (142, 143), "dsr": (144, 145), "l3dr": (146, 147)}
# No segment has these addresses: the router sends them to the balancer.
ROUTED = {name: {4: f"203.0.113.{at}", 6: f"2001:db8:1::{at}"} for at, name in enumerate(TOPOLOGIES, 1)}
ROUTED_PORT = dict.fromkeys(TOPOLOGIES, 30000) | {"stateless_nat": 30001}
PER_PACKET = {"dsr": 160, "l3dr": 161}
TRANSPORTS = ["tcp", "udp", "sctp"]


@pytest.fixture(scope="module")
def stage():
    with staged("near2", "back1", "back2", **SPARE) as stage:
        groups = {"balancers": ["lb1"], "back": ["back1", "back2"], "mixed": ["near2", "back1"], "near": ["near2"]}
        stage.describe(groups | {"all_three": ["near2", "back1", "back2"]}, dict(farms(stage)))
        stage.inventory.host("back2")["lb_weight"] = {f"weighted_{name}": 3 for name in TOPOLOGIES} | {"random": 3}
        stage.run()
        yield stage


def farms(stage):
    for index, (topology, number) in enumerate(WEIGHTED.items()):
        yield f"weighted_{topology}", farm(number, topology, "back", ports=8080 + index)
    for topology, number in EVERYTHING.items():
        spare = {"dnat": ["spare1", "spare2"], "stateless_nat": ["spare3", "spare4"]}.get(topology)
        pool = {"backends": [stage.unmanaged(name) for name in spare]} if spare else {"group": "mixed"}
        yield f"all_{topology}", farm(number, topology, ports="all", protocols="all", **pool)
    for topology, number in TWO_LINKS.items():
        yield f"links_{topology}", farm(number, topology, "mixed", protocols=TRANSPORTS)
    for index, (topology, number) in enumerate(TWO_PORTS.items()):
        ports = (8088, 8089) if topology == "stateless_nat" else (8086, 8087)
        pool = [{"address": stage.addresses("back1"), "port": port} for port in ports]
        yield f"ports_{topology}", farm(number, topology, protocols=TRANSPORTS, backends=pool, hash_seed=index + 1)
    for topology, numbers in TWO_VIPS.items():
        yield f"vips_{topology}", farm(0, topology, "back", vips=vips(*numbers), ports=443, protocols=["tcp", "udp"])
    for topology, addresses in ROUTED.items():
        yield (
            f"routed_{topology}",
            farm(0, topology, "back", vips=list(addresses.values()), ports=ROUTED_PORT[topology]),
        )
    yield "own_address", farm(2, "snat", "back")
    turns = [stage.unmanaged("spare1", weight=2), stage.unmanaged("spare2"), stage.unmanaged("back1")]
    yield "turns", farm(150, "snat", scheduler="round_robin", backends=turns)
    per_packet = {"group": "all_three", "scheduler": "round_robin", "protocols": "udp"}
    for topology, number in PER_PACKET.items():
        yield f"packets_{topology}", farm(number, topology, ports=53, **per_packet)
    yield "random", farm(152, "dnat", "back", scheduler="random")
    yield "by_client", farm(153, "dsr", "back", hash_on="src_addr")
    yield "by_port", farm(154, "dnat", "back", hash_on="dst_port", ports="8083-8087")
    yield "by_mac", farm(155, "snat", "back", hash_on="src_mac")
    yield "reseeded", farm(156, "snat", "back", hash_seed=7)
    yield "seeded", farm(157, "snat", "back")
    yield "seeded_alike", farm(158, "dsr", "back")
    idle = [stage.unmanaged("spare1", weight=0), stage.unmanaged("spare2", priority=2), stage.unmanaged("back1")]
    yield "idle", farm(159, "snat", backends=[*idle, stage.unmanaged("back2", state="draining")])


def share(answers, backend):
    return sum(answer.backend == backend for answer in answers) / len(answers)


@both_families
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_a_hash_gives_weight_three_thrice_the_connections(stage, topology, family):
    answers = stage.ask(vip(WEIGHTED[topology], family), 8080 + TOPOLOGIES.index(topology), count=300)
    assert share(answers, "back2") == pytest.approx(0.75, abs=0.12)


@both_families
def test_random_honours_weights_and_ignores_the_source_port(stage, family):
    answers = stage.client.ask_from(stage.new_ports(1) * 300, vip(152, family), 80)
    assert share(answers, "back2") == pytest.approx(0.75, abs=0.15)


@both_families
def test_round_robin_gives_exact_shares_without_bursts(stage, family):
    order = [answer.backend for answer in stage.ask(vip(150, family), count=600)]
    assert Counter(order) == {"spare1": 300, "spare2": 150, "back1": 150}
    assert all(set(order[start : start + 4]) == set(order) for start in range(len(order) - 3))


@both_families
@pytest.mark.parametrize("topology", PER_PACKET)
def test_round_robin_spreads_the_datagrams_of_one_socket_in_a_stateless_farm(stage, topology, family):
    with stage.client.connect(vip(PER_PACKET[topology], family), 53, "udp") as flow:
        order = [flow.ask().backend for _ in range(3000)]
    assert [order.count(name) for name in ("near2", "back1", "back2")] == pytest.approx([1000] * 3, rel=0.1)
    assert all(one != following for one, following in pairwise(order))


@both_families
def test_hashing_on_the_source_address_keeps_each_client_with_one_backend(stage, family):
    template = "192.0.2.{}" if family == 4 else "2001:db8::{}"
    chosen = []
    for source in map(template.format, range(100, 112)):
        stage["client"].run(f"ip address add {source} dev eth0 {'nodad' * (family == 6)}")
        stage["client"].run(f"ip route replace {vip(153, family)} via {template.format(1)} src {source}")
        answers = stage.ask(vip(153, family), count=10)
        assert {answer.client for answer in answers} == {source}
        chosen.append(backends_of(answers))
        stage["client"].run(f"ip route delete {vip(153, family)}; ip address flush dev eth0 to {source}")
    assert {frozenset(backends) for backends in chosen} == {frozenset({"back1"}), frozenset({"back2"})}


@both_families
def test_hashing_on_the_destination_port_keeps_each_port_with_one_backend(stage, family):
    chosen = {frozenset(backends_of(stage.ask(vip(154, family), port, count=10))) for port in range(8083, 8088)}
    assert chosen == {frozenset({"back1"}), frozenset({"back2"})}


@both_families
def test_hashing_on_the_source_mac_takes_all_behind_a_router_for_one_client(stage, family):
    from_router = Client(stage["router"]).ask_from(stage.new_ports(20), vip(155, family), 80)
    assert len(backends_of(stage.ask(vip(155, family)) + from_router)) == 1


@both_families
def test_farms_with_one_pool_choose_alike_unless_their_seeds_differ(stage, family):
    ports = stage.new_ports(60)
    reseeded, seeded, alike = (
        [answer.backend for answer in stage.client.ask_from(ports, vip(number, family), 80)]
        for number in (156, 157, 158)
    )
    assert seeded == alike
    assert seeded != reseeded


@both_families
def test_no_connection_goes_to_weight_zero_a_standby_or_a_draining_backend(stage, family):
    assert backends_of(stage.ask(vip(159, family))) == {"back1"}


@both_families
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_a_farm_of_all_protocols_and_ports_balances_each_and_still_answers_ping(stage, topology, family):
    address = vip(EVERYTHING[topology], family)
    for protocol in TRANSPORTS:
        answers = stage.ask(address, 30101, protocol, count=30)
        assert (len(backends_of(answers)), {answer.port for answer in answers}) == (2, {30101}), protocol
    assert stage.client.ask(address, 0, "other").backend in backends_of(answers)
    assert stage.client.pings(address)


@both_families
@pytest.mark.parametrize("protocol", TRANSPORTS)
@pytest.mark.parametrize("topology", TWO_LINKS)
def test_a_pool_may_have_backends_on_several_interfaces(stage, topology, protocol, family):
    assert backends_of(stage.ask(vip(TWO_LINKS[topology], family), 80, protocol)) == {"near2", "back1"}


@both_families
@pytest.mark.parametrize("protocol", TRANSPORTS)
@pytest.mark.parametrize("topology", TWO_PORTS)
def test_a_pool_may_have_backends_on_several_ports_of_one_host(stage, topology, protocol, family):
    answers = stage.ask(vip(TWO_PORTS[topology], family), 80, protocol)
    assert {answer.port for answer in answers} == ({8088, 8089} if topology == "stateless_nat" else {8086, 8087})


@both_families
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
@pytest.mark.parametrize("topology", TWO_VIPS)
def test_two_vips_share_one_backend_port_and_each_answers_as_itself(stage, topology, protocol, family):
    # The same source ports for both, so that only the VIP tells the flows apart.
    ports = stage.new_ports(30)
    for number in TWO_VIPS[topology]:
        assert backends_of(stage.client.ask_from(ports, vip(number, family), 443, protocol)) == {"back1", "back2"}


@both_families
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_a_vip_may_be_routed_to_the_balancer_from_outside_its_networks(stage, topology, family):
    address = ROUTED[topology][family]
    stage["router"].run(f"ip route replace {address} via {stage['lb1'].address(family)}")
    assert backends_of(stage.ask(address, ROUTED_PORT[topology])) == {"back1", "back2"}


@both_families
def test_the_balancers_own_address_may_be_a_vip_and_keeps_its_other_ports(stage, family):
    address = stage["lb1"].address(family)
    assert backends_of(stage.ask(address)) == {"back1", "back2"}
    with stage.client.connect(address, 22) as flow:
        assert flow.socket.recv(4) == b"SSH-"
