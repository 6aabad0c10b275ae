"""Balancers side by side behind a router that runs BIRD. Each test takes the cluster one step further."""

import time
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace

import pytest
from clustering import COPYING_SECONDS, Streams, Traffic, main_pids, problems, status
from frames import source, tapped

from lab import Lab
from lab.description import Description, Host
from lab.process import wait_for
from stage import INVENTORY, Stage, farm

ALL = ("lb1", "lb2", "lb3", "lb4")
PASSWORD = "s3cret {of} the #routers"
FARMS = {
    topology: [(f"10.9.0.{number}", 8080 + number), (f"fd00:9::{number}", 8080 + number)]
    for number, topology in enumerate(("dsr", "l3dr", "tunnel", "stateless_nat"), 1)
}
DSR, L3DR = FARMS["dsr"], FARMS["l3dr"]
SERVICES = [service for services in FARMS.values() for service in services]
BEHIND = ("back1", "back2")
FOREIGN = "# not ours\nprotocol device {}\n"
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
    hosts = {name: whole.hosts[name] for name in ("client", "near2", *BEHIND)}
    hosts |= {name: replace(whole.hosts[name], interfaces={"front": n, "back": n}) for n, name in enumerate(ALL, 2)}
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
            for name, services in FARMS.items()
        }
        farms["tunnel"]["encapsulation"] = "vxlan"
        del farms["stateless_nat"]["group"]
        farms["stateless_nat"]["backends"] = [stage.unmanaged(name) for name in BEHIND]
        route_replies(stage, "lb1")
        stage.describe({"balancers": list(ALL[:2]), "near": ["near1", "near2"]}, farms, failover=True)
        bgp = {"as": 65001, "peer_as": 65000, "peers": stage.addresses("router"), "password": PASSWORD}
        stage.inventory.group_vars["balancers"] = {"lb_bgp": bgp}
        lab["lb1"].run("cat > /etc/bird/bird.conf", stdin=FOREIGN)
        stage.first_run = stage.run("--diff", "-vvv")
        yield stage


def route_replies(stage, balancer):
    """As the backends' routing daemon would. Requests still come through all the balancers."""
    for name in BEHIND:
        gateways = stage[balancer].interfaces[1].addresses
        stage[name].run("; ".join(f"ip route replace default via {gateway.ip}" for gateway in gateways))


def routed_to(stage, names, services=SERVICES):
    def is_so():
        listings = stage["router"].run("ip -4 -oneline route; ip -6 -oneline route").stdout
        routes = {line.split()[0]: line.split() for line in listings.splitlines()}
        return all(
            [name for name in ALL if stage[name].address(6 if ":" in vip else 4) in routes.get(vip, ())] == names
            for vip, _ in services
        )

    names = list(names)
    wait_for(is_so, f"the router to use {names}")


def test_the_password_is_in_no_output_log_or_readable_file(stage):
    routed_to(stage, ALL[:2])
    assert "s3cret" not in stage.first_run.output
    assert "s3cret" not in stage["lb1"].run("journalctl --all; nftfarm status --json; ps axww").stdout
    holding = stage["lb1"].run("grep -rl s3cret /etc /run/nftfarm /var/lib/nftfarm /tmp /root | xargs stat -c '%n %a'")
    assert holding.stdout == "/etc/nftfarm/bird.conf 600\n"
    assert problems(stage["lb1"]) == []


def test_a_foreign_bird_configuration_is_left_alone(stage):
    assert stage["lb1"].run("cat /etc/bird/bird.conf").stdout == FOREIGN


def test_farms_that_tie_a_connection_to_one_balancer_are_refused(stage):
    inventory = deepcopy(stage.inventory)
    inventory.group_vars["all"] |= {
        "lb_farm_tied": farm(100, "snat", "near"),
        "lb_farm_turns": farm(110, "dsr", "near", scheduler="round_robin"),
    }
    refusal = stage.run(inventory=inventory, check=False)
    assert refusal.returncode
    assert "lb_farm_tied.topology" in refusal.prose
    assert "lb_farm_turns.scheduler" in refusal.prose
    assert {item["name"] for item in status(stage["lb1"])["farms"]} == FARMS.keys()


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
        streams.open(12)
        route_replies(stage, "lb3")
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
        route_replies(stage, "lb4")
        streams.open(15)
        stage.run()
        routed_to(stage, ["lb4"])
        assert streams.broken() == {}


def test_doctor_and_status_name_a_router_that_does_not_answer(stage):
    stage["router"].run("systemctl stop bird")
    wait_for(lambda: any("no BGP session with 10.0.0.1" in problem for problem in problems(stage["lb4"])), "doctor")
    wait_for(lambda: "is not ready (it has no BGP session)" in stage["lb4"].run("nftfarm status").stdout, "the status")
