"""Balancers that are their own backends. Each test takes the cluster one step further from the one before."""

from collections import Counter
from dataclasses import replace

import pytest
from clustering import PATIENCE, Streams, Traffic, holders, settled, status
from frames import source, tapped
from narrow import mtu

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


def await_recovery(stage):
    def has_all(name):
        return all(backend["share"] for farm in status(stage[name])["farms"] for backend in farm["backends"])

    settled(stage.lab, BOTH, vip(100, 4))
    wait_for(lambda: all(map(has_all, BOTH)), "every backend to serve")


def sources(stage):
    return [{answer.client for answer in stage.ask(*service, count=25)} for service in SNAT]


def test_a_second_balancer_joins_under_load_and_the_source_of_snat_changes(stage):
    assert sources(stage) == [set(ends) for ends in zip(stage.addresses("lb2"), stage.addresses("client"), strict=True)]
    stage.inventory.groups["balancers"]["hosts"]["lb1"] = None
    with Streams(stage["client"], SERVICES) as streams, Traffic(stage["client"], SERVICES):
        streams.open(10)
        output = stage.run("--diff", "-vvv").output
        assert settled(stage.lab, BOTH, vip(100, 4))[0].name == "lb2"
        assert streams.broken() == {}
    assert sources(stage) == [{address} for address, _ in SNAT]
    assert "[WARNING]" not in output
    assert "PRIVATE KEY" not in output + stage["lb1"].run("journalctl --all").stdout


def test_streams_to_both_hosts_outlive_moves_and_those_to_the_survivor_a_power_cut(stage):
    with Streams(stage["client"], DSR) as direct, Streams(stage["client"], SNAT) as translated:
        for move in ("there", "and back", "power cut"):
            active, other = settled(stage.lab, BOTH, vip(100, 4))
            for streams in (direct, translated):
                assert list(streams.open(25).values()) == [set(BOTH)] * 2
            translated.await_copies(other)
            lost = active.name if move == "power cut" else None
            if lost:
                stage.lab.power_off(lost, orderly=False)
            else:
                with Traffic(stage["client"], SERVICES):
                    active.run("nftfarm standby && nftfarm resume")
            assert (direct.broken(except_on=lost), translated.broken(except_on=lost)) == ({}, {}), move
    stage.lab.power_on(lost)
    await_recovery(stage)


def test_a_download_from_either_host_crosses_a_narrow_hop(stage):
    settled(stage.lab, BOTH, vip(100, 4))
    client = Client(stage["client"], timeout=PATIENCE)
    with mtu(stage.lab, 1280, ("router", "eth1")):
        for service in SNAT:
            with client.hold(25, *service) as flows:
                one_each = {flow.ask().backend: flow for flow in flows}
                assert one_each.keys() == set(BOTH)
                for flow in one_each.values():
                    assert flow.download(200_000) == 200_000


def test_each_balancer_reaches_the_vips_itself_also_across_a_move(stage):
    active, other = settled(stage.lab, BOTH, vip(100, 4))
    # These come from the VIP, which leaves.
    with Streams(active, SNAT) as streams:
        assert list(streams.open(25).values()) == [set(BOTH)] * 2
    with Streams(active, DSR) as first, Streams(other, SERVICES) as second:
        first.open(25)
        reached = second.open(25)
        assert [reached[service] for service in SNAT] == [set(BOTH)] * 2
        active.run("nftfarm standby && nftfarm resume")
        assert (first.broken(), second.broken()) == ({}, {})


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
    await_recovery(stage)
    leaving, staying = settled(stage.lab, BOTH, vip(100, 4))
    leaving.run(f"nftfarm drain dsr {leaving.name} && nftfarm drain snat {leaving.name}")
    stage.inventory.host(leaving.name)["lb_present"] = False
    with Streams(stage["client"], SERVICES) as streams, Traffic(stage["client"], SERVICES):
        streams.open(10)
        stage.run()
        assert streams.broken() == {}
        for service in SERVICES:
            assert backends_of(stage.ask(*service, count=10)) == {staying.name}
    assert holders(stage.lab, BOTH, vip(100, 4)) == [staying.name]
    assert [fact for fact in stage.snapshots(leaving.name) if "nftfarm" in fact or "169.254." in fact] == []
    assert [fact for fact in stage.snapshots(staying.name) if "nftfarm-vrrp" in fact or "identity.pem" in fact] == []
