"""Balancers that are their own backends. Each test takes the cluster one step further from the one before."""

import time
from collections import Counter
from dataclasses import replace

import pytest
from clustering import COPYING_SECONDS, Streams, Traffic, backend_of, holders, settled
from frames import source, tapped

from lab import Lab
from lab.client import Client
from lab.description import Description
from lab.process import run, wait_for
from stage import INVENTORY, Stage, backends_of, farm, vip, vips

BOTH = ("lb1", "lb2")
DSR, SNAT = ([(address, port) for address in vips(number)] for number, port in ((100, 8080), (120, 8082)))
SERVICES = DSR + SNAT


@pytest.fixture(scope="module")
def stage():
    whole = Description.load(INVENTORY.parent / "lab.yml")
    hosts = {name: whole.hosts[name] for name in ("client", "router")}
    hosts |= {name: replace(whole.hosts[name], serves=True) for name in BOTH}
    with Lab.temporary("stage", replace(whole, hosts=hosts)) as lab:
        stage = Stage(lab)
        farms = {"dsr": farm(100, "dsr", "api", ports=8080), "snat": farm(120, "snat", "api", ports=8082)}
        stage.describe({"balancers": ["lb2"], "api": list(BOTH)}, farms, failover=True)
        stage.run()
        yield stage


def test_a_second_balancer_joins_under_load(stage):
    stage.inventory.groups["balancers"]["hosts"]["lb1"] = None
    with Streams(stage["client"], SERVICES) as streams, Traffic(stage["client"], SERVICES):
        streams.open(10)
        stage.run()
        assert settled(stage.lab, BOTH, vip(100, 4))[0].name == "lb2"
        assert streams.broken() == {}


def test_dsr_streams_to_both_hosts_outlive_a_move(stage):
    active, _ = settled(stage.lab, BOTH, vip(100, 4))
    with Streams(stage["client"], DSR) as streams:
        assert list(streams.open(25).values()) == [set(BOTH)] * 2
        time.sleep(COPYING_SECONDS)
        active.run("nftfarm standby && nftfarm resume")
        assert streams.broken() == {}
    assert [backends_of(stage.ask(*service, count=25)) for service in SERVICES] == [set(BOTH)] * 4


@pytest.mark.parametrize("name", BOTH)
def test_each_balancer_reaches_the_vips_itself(stage, name):
    settled(stage.lab, BOTH, vip(100, 4))
    for service in SERVICES:
        assert backends_of(Client(stage[name]).ask_from(stage.new_ports(20), *service)) <= set(BOTH)


def test_no_packet_is_balanced_twice_when_they_disagree_on_health_and_the_switch_floods(stage):
    # Each finds its own server dead, and so sends everything to the other.
    rule = (
        "table inet blind { chain out { type filter hook output priority 0; oif lo tcp dport { 8080, 8082 } drop; }; }"
    )
    for name in BOTH:
        stage[name].run("nft -f -", stdin=rule)
    bridge = [*stage.lab.controller.prefix, "ip", "link", "set", "br-front", "type", "bridge", "ageing_time"]
    run([*bridge, "0"])
    try:
        for name in BOTH:
            down = f"nftfarm status | grep -c '^ *{name} .* down '"
            wait_for(lambda: stage[name].run(down, check=False).stdout == "4\n", "its verdicts")  # noqa: B023
        active, other = settled(stage.lab, BOTH, vip(100, 4))
        with tapped(active) as first, tapped(other) as second:
            for service in SERVICES:
                assert backends_of(stage.ask(*service, count=20)) == {other.name}
            sent = [Counter(map(source, tap.frames(outgoing=True))) for tap in (first, second)]
        for client in stage.addresses("client"):
            assert sent[0][client] >= 20
            assert sent[1][client] == 0
    finally:
        run([*bridge, "30000"])
        for name in BOTH:
            stage[name].run("nft delete table inet blind")


def test_the_serving_balancer_is_taken_away_under_load(stage):
    leaving, staying = settled(stage.lab, BOTH, vip(100, 4))
    wait_for(lambda: all(backend_of(staying, name, staying.name)["share"] for name in ("dsr", "snat")), "recovery")
    leaving.run(f"nftfarm drain dsr {leaving.name} && nftfarm drain snat {leaving.name}")
    stage.inventory.host(leaving.name)["lb_present"] = False
    # A snat connection to a backend that is itself a balancer does not outlive a move.
    with Traffic(stage["client"], DSR):
        stage.run()
        for service in SERVICES:
            assert backends_of(stage.ask(*service, count=10)) == {staying.name}
    assert holders(stage.lab, BOTH, vip(100, 4)) == [staying.name]
    assert [fact for fact in stage.snapshots(leaving.name) if "nftfarm" in fact or "169.254." in fact] == []
    assert [fact for fact in stage.snapshots(staying.name) if "nftfarm-vrrp" in fact or "identity.pem" in fact] == []
