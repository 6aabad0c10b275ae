"""SNAT addresses, the symmetric hash, and farms that the balancer serves itself."""

import json
import socket
from contextlib import ExitStack
from itertools import product

import pytest
from featured import FARMS, ask, each, explain, flow_from, metric, source, watching

from lab.process import wait_for

# NAT gives a port below 512 another such port, so an address has only this many for them.
ROOM = 511
SOURCES = {"narrow_snat": [204], "wide_snat": [205, 206]}
SEEN = """
set from4 { typeof ip saddr . udp dport; flags dynamic; counter; }
set from6 { typeof ip6 saddr . udp dport; flags dynamic; counter; }
chain input {
  type filter hook input priority 0
  udp sport < 512 udp dport 8086 add @from4 { ip saddr . udp dport }
  udp sport < 512 udp dport 8086 add @from6 { ip6 saddr . udp dport }
}
"""


def back(family, number):
    return f"10.0.1.{number}" if family == 4 else f"fd00:1::{number}"


@each("sourced")
def test_backends_see_the_farms_source_or_their_own(outside, farm, family):
    answers = [ask(outside, source(family, 10), farm, source_port=port) for port in range(22000, 22040)]
    assert {(a.backend, a.client) for a in answers} == {("web1", back(family, 202)), ("web2", back(family, 203))}


def test_a_second_source_address_doubles_the_room_and_overflow_is_counted(lab, outside):
    cases = [(name, family) for name in SOURCES for family in (4, 6)]
    flows = [(number, port) for number in (70, 71, 72) for port in range(100, 500)]
    with watching(lab["web1"], "inet", SEEN) as read:
        for (name, family), number in product(cases, (70, 71, 72)):
            ask(outside, source(family, number), FARMS[name], "udp")
        [before] = metric(lab, "conntrack_insert_failures_total").values()
        with outside.namespace.entered():
            for (name, family), (number, port) in product(cases, flows):
                with socket.socket(socket.AF_INET if family == 4 else socket.AF_INET6, socket.SOCK_DGRAM) as sock:
                    sock.bind((source(family, number), port))
                    # The echo server does not answer this.
                    sock.sendto(b"{", (FARMS[name].vips[family], 8086))
        [after] = metric(lab, "conntrack_insert_failures_total").values()
        arrived = read("from4") | read("from6")
    for name, family in cases:
        room = ROOM * len(SOURCES[name])
        # The kernel gives up its search before it has tried every port.
        assert 0.95 * room <= sum(arrived[back(family, number), 8086] for number in SOURCES[name]) <= room
    assert after - before == len(cases) * len(flows) - sum(arrived.values())


@each("symmetric")
def test_the_symmetric_hash_spreads_flows_and_repeats_its_choice(lab, outside, farm, family):
    def choices():
        return [ask(outside, source(family, 10), farm, source_port=port).backend for port in range(22100, 22140)]

    first = choices()
    lab["lb1"].run(f"conntrack -D -d {farm.vips[family]}")
    assert choices() == first
    assert set(first) == {"web1", "web2"}
    said = explain(lab, source(family, 10), farm)
    assert said["backend"] is None
    assert said["reasons"][0].endswith("does not show: web1 50.0%, web2 50.0%")


@each("moved")
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_local_farm_leads_its_port_to_another_and_opens_no_other(outside, farm, family, protocol):
    answer = ask(outside, source(family, 10), farm, protocol)
    assert (answer.backend, answer.client, answer.port) == ("lb1", source(family, 10), 8084)
    with pytest.raises(ConnectionRefusedError):
        ask(outside, source(family, 10), farm, protocol, port=8084)


@each("symmetric", topologies=["dnat"])
def test_explain_knows_an_open_flow_of_a_symmetric_farm(lab, outside, farm, family):
    address = source(family, 10)
    with flow_from(outside, address, farm, source_port=22200) as flow:
        backend = flow.ask().backend
        assert explain(lab, f"[{address}]:22200" if family == 6 else f"{address}:22200", farm)["backend"] == backend


@pytest.mark.parametrize("name", ["gated_local", "moved_local"])
def test_a_local_farm_shows_its_connections_and_drains(lab, outside, name):
    farm, balancer = FARMS[name], lab["lb1"]

    def open_connections():
        [status] = json.loads(balancer.run(f"nftfarm status {name} --json").stdout)["farms"]
        return [backend["connections"] for backend in status["backends"]]

    balancer.run(f"nftfarm disable {name} local && nftfarm enable {name} local")
    with ExitStack() as stack:
        flows = [stack.enter_context(flow_from(outside, source(v, 30), farm)) for v in (4, 6)]
        wait_for(lambda: open_connections() == [1, 1], "status to show both connections", timeout=10)
        said = explain(lab, source(4, 30), farm)
        assert (said["backend"], said["reasons"]) == (
            "local",
            [f"this balancer serves it itself, on port {farm.settings.get('backend_port', farm.port)}"],
        )
        balancer.run(f"nftfarm drain {name} local")
        stack.callback(balancer.run, f"nftfarm enable {name} local")
        for family in (4, 6):
            with pytest.raises(ConnectionRefusedError):
                ask(outside, source(family, 30), farm)
        assert [flow.ask().backend for flow in flows] == ["lb1", "lb1"]
