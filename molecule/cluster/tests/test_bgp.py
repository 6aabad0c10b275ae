"""Balancers side by side behind a router that runs BIRD. Each test takes the cluster one step further."""

import time
from contextlib import ExitStack
from dataclasses import replace

import pytest
from clustering import COPYING_SECONDS, Streams, Traffic, main_pids, problems
from frames import source, tapped

from lab import Lab
from lab.description import Description, Host
from lab.process import wait_for
from stage import INVENTORY, Stage

ALL = ("lb1", "lb2", "lb3", "lb4")
PASSWORD = "s3cret {of} the #routers"
DSR, L3DR = [("10.9.0.1", 8080), ("fd00:9::1", 8080)], [("10.9.0.2", 8081), ("fd00:9::2", 8081)]
SERVICES = DSR + L3DR
ROUTER = """
router id 10.0.0.1;
protocol device {}
protocol bfd { interface "*" { interval 300 ms; multiplier 3; }; }
protocol kernel { ipv4 { export all; }; merge paths on; }
protocol kernel { ipv6 { export all; }; merge paths on; }
"""
SESSION = """protocol bgp {{
  local as 65000; neighbor {address} as 65001; password "{password}"; bfd on; passive on; error wait time 1, 2;
  ipv{family} {{ import all; export none; }};
}}
"""


@pytest.fixture(scope="module")
def stage():
    whole = Description.load(INVENTORY.parent / "lab.yml")
    hosts = {name: whole.hosts[name] for name in ("client", "near2", *ALL)}
    hosts["near1"] = replace(hosts["near2"], interfaces={"front": 11})
    by_ports = {f"net.ipv{family}.fib_multipath_hash_policy": 1 for family in (4, 6)}
    hosts["router"] = Host(
        {"front": 1, "outside": 1}, "equipped", forwarding=True, sysctls=by_ports, packages=hosts["lb1"].packages
    )
    with Lab.temporary("stage", replace(whole, hosts=hosts)) as lab:
        stage = Stage(lab)
        sessions = (
            SESSION.format(address=lab[name].address(family), family=family, password=PASSWORD)
            for name in ALL
            for family in (4, 6)
        )
        lab["router"].run("cat > /etc/bird/bird.conf; systemctl restart bird", stdin=ROUTER + "".join(sessions))
        farms = {
            name: {"topology": name, "group": "near", "vips": [vip for vip, _ in services], "ports": services[0][1]}
            for name, services in (("dsr", DSR), ("l3dr", L3DR))
        }
        stage.describe({"balancers": list(ALL[:2]), "near": ["near1", "near2"]}, farms, failover=True)
        bgp = {"as": 65001, "peer_as": 65000, "peers": stage.addresses("router"), "password": PASSWORD}
        stage.inventory.group_vars["balancers"] = {"lb_bgp": bgp}
        stage.first_run = stage.run("--diff", "-vvv")
        yield stage


def routed_to(stage, names, services=SERVICES):
    def is_so():
        for vip, _ in services:
            family = 6 if ":" in vip else 4
            words = stage["router"].run(f"ip -{family} route show {vip}").stdout.split()
            if [
                name for name in ALL if stage[name].interfaces[0].addresses[family == 6].ip.compressed in words
            ] != names:
                return False
        return True

    names = list(names)
    wait_for(is_so, f"the router to use {names}")


def test_the_password_is_in_no_output_log_or_readable_file(stage):
    routed_to(stage, ALL[:2])
    assert "s3cret" not in stage.first_run.output
    assert "s3cret" not in stage["lb1"].run("journalctl --all; nftfarm status --json; ps axww").stdout
    holding = stage["lb1"].run("grep -rl s3cret /etc /run/nftfarm /var/lib/nftfarm /tmp /root | xargs stat -c '%n %a'")
    assert holding.stdout == "/etc/nftfarm/bird.conf 600\n"
    assert problems(stage["lb1"]) == []


def test_a_vip_is_withdrawn_while_its_pool_is_empty(stage):
    stage["lb1"].run("nftfarm disable l3dr near1 && nftfarm disable l3dr near2")
    routed_to(stage, [], L3DR)
    routed_to(stage, ALL[:2], DSR)
    stage["lb2"].run("nftfarm enable l3dr near1 && nftfarm enable l3dr near2")
    routed_to(stage, ALL[:2])


def test_two_become_four_under_load_and_share_it_evenly(stage):
    pids = main_pids(stage.lab, ALL[:2], "nftfarm-bgp")
    for name in ALL[2:]:
        stage.inventory.groups["balancers"]["hosts"][name] = {
            "ansible_host": stage[name].address(),
            "lb_address": stage.addresses(name),
        }
    with Streams(stage["client"], SERVICES) as streams, Traffic(stage["client"], SERVICES):
        # The newcomers' own tables would send half of these elsewhere.
        stage["lb1"].run("nftfarm drain dsr near1")
        time.sleep(COPYING_SECONDS)
        streams.open(15)
        stage["lb1"].run("nftfarm enable dsr near1")
        time.sleep(COPYING_SECONDS)
        streams.open(15)
        stage.run()
        routed_to(stage, ALL)
        assert streams.broken() == {}
    assert main_pids(stage.lab, ALL[:2], "nftfarm-bgp") == pids

    for service, client in zip(DSR, stage.addresses("client"), strict=True):
        with ExitStack() as stack:
            taps = [stack.enter_context(tapped(stage[name])) for name in ALL]
            stage.ask(*service, count=1000)
            counts = [sum(source(frame) == client for frame in tap.frames(outgoing=True)) for tap in taps]
        print(f"{service}: {counts}")
        assert all(0.18 < count / sum(counts) < 0.32 for count in counts), counts


def test_streams_outlive_a_standby_and_a_power_cut(stage):
    with Streams(stage["client"], SERVICES) as streams:
        streams.open(20)
        time.sleep(COPYING_SECONDS)
        with Traffic(stage["client"], SERVICES):
            stage["lb3"].run("nftfarm standby")
            routed_to(stage, ["lb1", "lb2", "lb4"])
        stage.lab.power_off("lb4", orderly=False)
        started = time.monotonic()
        routed_to(stage, ["lb1", "lb2"])
        print(f"withdrawn in {time.monotonic() - started:.2f} s")
        # Without BFD, the hold time is minutes.
        assert time.monotonic() - started < 10
        assert streams.broken() == {}
        stage.lab.power_on("lb4")
        stage["lb3"].run("nftfarm resume")
        routed_to(stage, ALL)
        assert streams.broken() == {}


def test_four_become_one_under_load(stage):
    for name in ALL[:3]:
        stage.inventory.host(name)["lb_present"] = False
    with Streams(stage["client"], SERVICES) as streams, Traffic(stage["client"], SERVICES):
        streams.open(30)
        stage.run()
        routed_to(stage, ["lb4"])
        assert streams.broken() == {}


def test_doctor_names_a_router_that_does_not_answer(stage):
    stage["router"].run("systemctl stop bird")
    wait_for(lambda: any("no BGP session with 10.0.0.1" in problem for problem in problems(stage["lb4"])), "doctor")
