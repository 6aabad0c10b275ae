"""How a handover ends: by time, by closed connections, or for want of room."""

import json
import socket
import subprocess
import time

import pytest
from steering import STATELESS, WEB, broken, farms_of, kept_busy, on

from lab.process import wait_for

IDLE = 8
PINS = 512


@pytest.fixture(scope="module")
def applied():
    with farms_of(brief={"idle_timeout": IDLE}, lasting={}) as farms:
        farms.stage.inventory.host("lb1")["lb_max_pins"] = PINS
        # With conntrack the timeout would also end connections that a slow test leaves idle.
        for topology in ("snat", "dnat"):
            del farms.stage.inventory.farms[f"brief_{topology}"]["idle_timeout"]
        farms.stage.run()
        yield farms


def listed(farms, what):
    return json.loads(farms.lb.run(f"nft -j list {what}").stdout)["nftables"][1]


def test_a_drain_waits_for_silent_connections_and_returns_when_they_have_closed(farms):
    services = farms.of("brief")
    flows = farms.hold(services, 60)
    own, _ = on("web1", flows)
    farms.set("web1", state="draining")
    waits = [
        subprocess.Popen(
            [*farms.lb.prefix, "nftfarm", "drain", farm, "web1", "--wait", "90"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for farm in {service.farm for service in services}
    ]
    # While every connection is silent a stateless balancer has seen none, and must not call that none.
    time.sleep(IDLE / 3)
    assert [wait.poll() for wait in waits] == [None] * len(waits)
    assert broken(flows) == []

    with kept_busy(flows):
        assert farms.reached(services, 60) == {"web2", "web3"}
        time.sleep(IDLE)
    assert [wait.poll() for wait in waits] == [None] * len(waits)

    for held in own:
        held.flow.socket.shutdown(socket.SHUT_WR)
    for wait in waits:
        output = wait.communicate(timeout=60)[0]
        assert wait.returncode == 0, output
        assert "/90 s: " in output
        assert output.endswith("web1: drained\n")


def test_a_handover_settles_into_the_bucket_map_without_breaking_what_began_during_it(farms):
    services = farms.of("brief", STATELESS)
    farms.set("web1", state="enabled")
    flows = farms.hold(services, 30)
    on("web1", flows)

    def is_settled():
        time.sleep(0.5)
        status = farms.status()
        return not any(any(status[service.farm]["in_handover"].values()) for service in services)

    assert not is_settled()
    with kept_busy(flows):
        wait_for(is_settled, "the handover to end")
    assert broken(flows) == []

    unpinned = farms.hold(farms.of("brief", STATELESS)[::2], 30)
    pins = str(listed(farms, "map netdev nftfarm pins/ip/tcp"))
    assert [held for held in unpinned if f" {held.source[1]}," in pins] == []


def test_with_no_room_for_pins_new_connections_are_hashed_and_counted(farms):
    services = farms.of("lasting", STATELESS)
    farms.reset()
    old = farms.hold(services, 20)
    farms.set("web2", state="draining")
    assert broken(old) == []  # which pins them
    assert listed(farms, "counter netdev nftfarm pins/ip/tcp/overflow")["counter"]["packets"] == 0

    farms.reached(services, PINS)  # a third of these fall in moved buckets, and their pins linger
    new = farms.hold(services, PINS // 2)

    assert {held.backend for held in new} == set(WEB) - {"web2"}
    for family in ("ip", "ip6"):
        assert listed(farms, f"counter netdev nftfarm pins/{family}/tcp/overflow")["counter"]["packets"] > 0
        assert len(listed(farms, f"map netdev nftfarm pins/{family}/tcp")["map"]["elem"]) <= PINS
    # The kernel's own note of the flood lasts 10 s, and the agent must have acted on it by then.
    wait_for(lambda: "elem" not in listed(farms, "set netdev nftfarm pins/ip/flooded")["set"], "the flood to pass")
    assert broken(old + new) == []
