"""The way back: replies must reach the client from the VIP, wherever the backend's gateway is."""

import json
import socket
import time

import pytest

from lab.client import Client
from lab.description import Host
from lab.echo.protocol import NAIVE_UDP_PORT
from lab.process import wait_for
from stage import backends_of, both_families, farm, staged, vip

# From linux/socket.h; the socket module has no name for it.
SO_NO_CHECK = 11

HOSTS = {
    # lb2 has one interface, and is this backend's gateway on the link that it shares with the router.
    "armed": Host({"front": 21}, system="equipped", routes={"default": "lb2"}, serves=True),
    "remote": Host({"far": 21}, routes={"default": "router"}, serves=True),
    # Another way from lb1 to the client, on another interface.
    "detour": Host({"back": 9, "outside": 9}, forwarding=True),
}
ONE_ARMED = {"dnat": 110, "stateless_nat": 111}
THROUGH_BALANCER = {"dsr": 120, "l3dr": 121}
TRANSLATING = {"snat": 130, "dnat": 131, "stateless_nat": 132}
STATELESS, WIDE = 133, 134


@pytest.fixture(scope="module")
def stage():
    with staged("lb2", "near2", "back1", **HOSTS) as stage:
        both, first, second = ["tcp", "udp"], {"balancers": "first"}, {"balancers": "second"}
        farms = {
            "wildcard": farm(100, "dsr", "near", ports=NAIVE_UDP_PORT, protocols="udp", **first),
            "plain": farm(STATELESS, "stateless_nat", "back", ports=443, protocols=both, **first),
            "wide": farm(WIDE, "stateless_nat", "back", ports="30000-65535", protocols=both, **first),
        }
        for index, (name, number) in enumerate(ONE_ARMED.items()):
            farms[f"armed_{name}"] = farm(number, name, "arm", backend_port=8080 + index, protocols=both, **second)
        for name, number in THROUGH_BALANCER.items():
            farms[f"through_{name}"] = farm(number, name, "back", protocols=both, **first)
            farms[f"armed_{name}"] = farm(number + 2, name, "arm", protocols=both, **second)
        for index, (name, number) in enumerate(TRANSLATING.items()):
            farms[f"port_{name}"] = farm(number, name, "back", backend_port=8080 + index, protocols="udp", **first)
        clusters = {"balancers": ["lb1", "lb2"], "first": ["lb1"], "second": ["lb2"]}
        stage.describe(clusters | {"near": ["near2"], "back": ["back1"], "arm": ["armed"]}, farms)
        stage.inventory.host("lb1")["lb_router"] = True
        stage.run()
        yield stage


@both_families
def test_a_udp_server_on_the_wildcard_address_answers_from_the_vip_and_from_its_own(stage, family):
    ports = stage.new_ports(3)
    for address in (vip(100, family), stage["near2"].address(family), vip(100, family)):
        assert backends_of(stage.client.ask_from(ports, address, NAIVE_UDP_PORT, "udp")) == {"near2"}


@both_families
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_backends_own_connection_is_not_taken_for_a_reply_of_its_wide_range(stage, protocol, family):
    backend = Client(stage["back1"])
    assert backend.ask(stage["near2"].address(family), 80, protocol).client == stage["back1"].address(family)
    assert backend.ask(vip(100, family), NAIVE_UDP_PORT, "udp").backend == "near2"
    assert stage.client.ask(vip(WIDE, family), 30000, protocol).backend == "back1"
    with pytest.raises(ConnectionRefusedError):
        stage.client.ask(vip(WIDE, family), 40000, protocol)


@pytest.mark.parametrize("topology", TRANSLATING)
def test_a_datagram_without_a_checksum_survives_port_translation(stage, topology):
    with stage.client.connect(vip(TRANSLATING[topology], 4), 80, "udp") as flow:
        flow.socket.setsockopt(socket.SOL_SOCKET, SO_NO_CHECK, 1)
        assert flow.ask("unchecked").echo == "unchecked"


def test_a_reply_without_a_checksum_survives_stateless_port_translation(stage):
    stage["back1"].run(
        "nft 'table ip unchecked { chain out { type filter hook output priority 0;"
        " udp sport 8082 udp checksum set 0; }; }'"
    )
    try:
        assert stage.client.ask(vip(TRANSLATING["stateless_nat"], 4), 80, "udp").port == 8082
    finally:
        stage["back1"].run("nft delete table ip unchecked")


@both_families
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
@pytest.mark.parametrize("topology", ONE_ARMED)
def test_a_balancer_with_one_interface_can_be_its_backends_gateway(stage, topology, protocol, family):
    seen = {(answer.backend, answer.client) for answer in stage.ask(vip(ONE_ARMED[topology], family), 80, protocol)}
    assert seen == {("armed", stage["client"].address(family))}


def test_a_balancer_with_one_interface_does_not_redirect_its_backend_to_the_router(stage):
    # A flow's first packet draws no redirect where NAT is in use, and the kernel then pauses before the next.
    with Client(stage["armed"]).connect(stage["remote"].address(4), 80) as flow:
        for _ in range(5):
            time.sleep(0.05)
            assert flow.ask().backend == "remote"
    assert json.loads(stage["armed"].run("nstat -jasz IcmpInRedirects").stdout)["kernel"] == {"IcmpInRedirects": 0}


@both_families
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
@pytest.mark.parametrize(("backend", "offset"), [("back1", 0), ("armed", 2)])
@pytest.mark.parametrize("topology", THROUGH_BALANCER)
def test_direct_replies_may_pass_through_the_balancer(stage, topology, backend, offset, protocol, family):
    assert backends_of(stage.ask(vip(THROUGH_BALANCER[topology] + offset, family), 80, protocol, count=5)) == {backend}


@both_families
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_balancer_that_is_a_router_passes_direct_connections_to_a_stateless_nat_backend(stage, protocol, family):
    ports = stage.new_ports(3)
    for address in (stage["back1"].address(family), vip(STATELESS, family), stage["back1"].address(family)):
        assert backends_of(stage.client.ask_from(ports, address, 443, protocol)) == {"back1"}


@both_families
def test_the_balancer_itself_reaches_its_stateless_nat_backend(stage, family):
    assert Client(stage["lb1"]).ask(stage["back1"].address(family), 443).backend == "back1"


@both_families
@pytest.mark.parametrize("table", ["main", "100"], ids=["a new route", "policy routing"])
def test_stateless_nat_replies_follow_a_change_of_routing(stage, table, family):
    address, ip = vip(STATELESS, family), f"ip -{family}"
    route = f"{stage['client'].address(family)} via {stage['detour'].address(family)} table {table}"
    rule = f"from {address} table {table}"
    stage["router"].run(
        "nft 'table inet closed { chain way { type filter hook forward priority 0; tcp sport 443 drop; }; }'"
    )
    try:
        assert not stage.serves(address, 443)
        stage["lb1"].run(f"{ip} route add {route}" + (f"; {ip} rule add {rule}" if table != "main" else ""))
        wait_for(lambda: stage.serves(address, 443), "replies to take the detour", timeout=5)
        stage["lb1"].run(f"{ip} route delete {route}" + (f"; {ip} rule delete {rule}" if table != "main" else ""))
        wait_for(lambda: not stage.serves(address, 443), "replies to leave the detour", timeout=5)
    finally:
        stage["router"].run("nft delete table inet closed")
    assert stage.client.ask(address, 443).backend == "back1"
