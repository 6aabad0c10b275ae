"""The whole life of the scenario's inventory on hosts that have a firewall and policy routing of their own.

Each fixture takes the hosts one step further, so the tests stand in the order of those steps.
"""

import re

import pytest

from farms import FARMS, MANAGED_HOSTS
from lab.client import Client
from lab.neighbours import watch, who_has
from stage import answers, backends_of, both_families, staged

# Port 8087 is closed, and port 8088 of far1 can be reached only by the mark that leads to table 100.
FOREIGN = """
nft -f - <<EOF
table inet firewall {
  chain input { type filter hook input priority 0; tcp dport 8087 reject with tcp reset; }
  chain output { type route hook output priority -150; tcp dport 8088 meta mark set 0x2a; }
  chain marking { type filter hook prerouting priority -200; meta mark set 0x1000; ct mark set 0x2000; }
  chain checking {
    type filter hook postrouting priority 300
    ct direction reply ct status dnat ct mark != 0x2000 drop
    ct status dnat meta mark != 0x1000 drop
  }
}
EOF
for family in 4 6; do
  ip -$family rule add fwmark 0x2a table 100
  ip -$family route add prohibit default table 100
done
"""
NEIGHBOUR_SETTINGS = ["base_reachable_time_ms:2000", "delay_first_probe_time:1", "ucast_solicit:1", "mcast_resolicit:3"]
FIREWALLED = ["lb1", "near2"]
WATCHED = list(FARMS["dsr"].vips.values())


@pytest.fixture(scope="module")
def stage():
    with staged(*MANAGED_HOSTS) as stage:
        for host in FIREWALLED:
            stage[host].run(FOREIGN)
        yield stage


@pytest.fixture(scope="module")
def before(stage):
    return stage.snapshots(*MANAGED_HOSTS)


@pytest.fixture(scope="module")
def claims(stage):
    with watch(stage["router"], WATCHED) as claims:
        yield claims


@pytest.fixture(scope="module")
def applied(stage, before, claims):
    stage.run()
    return stage.snapshots(*MANAGED_HOSTS)


def assert_foreign_rules_work(stage, family):
    with pytest.raises(ConnectionRefusedError):
        stage.client.ask(stage["near2"].address(family), 8087)
    for host in FIREWALLED:
        assert Client(stage[host]).ask(stage["far1"].address(family), 8089).backend == "far1"
        assert not answers(stage[host], stage["far1"].address(family), 8088)


def test_check_mode_on_new_hosts_shows_what_would_come_and_changes_nothing(stage, before):
    run = stage.run("--check", "--diff")
    assert stage.snapshots(*MANAGED_HOSTS) ^ before == set()
    assert {host for host, count in run.changed.items() if count} == {"lb1", "lb2", "near1", "near2", "far1"}
    for line in ("+address 10.0.0.100 on eth0", "+address fd00::100 on lo", "+sysctl net/ipv4/conf/all/arp_ignore = 1"):
        assert line in run.output.splitlines()


def test_only_the_sysctls_that_the_farms_need_change(before, applied):
    changed = {fact.replace(" sysctl ", " ") for fact in applied - before if " sysctl " in fact}
    # The kernel copies IPv6's one forwarding switch to every interface.
    changed = {fact for fact in changed if not re.search(r"ipv6/conf/(?!all/).*/forwarding", fact)}
    changed = {fact for fact in changed if "/nftfarm-" not in fact or fact.endswith("/rp_filter:2")}
    unwrapping = {fact for fact in changed if "/nftfarm-" in fact}
    assert [fact.split()[0] for fact in unwrapping] == ["near1"]
    changed -= unwrapping
    hurried = {fact for fact in changed if "/neigh/" in fact}
    assert hurried == {
        f"{host} ipv{family}/neigh/{device}/{setting}"
        for host, device in (("lb1", "eth0"), ("lb1", "eth1"), ("lb2", "eth0"))
        for family in (4, 6)
        for setting in (*NEIGHBOUR_SETTINGS, "base_reachable_time:2")
    }
    assert changed - hurried == {
        *(f"lb1 ipv4/conf/{device}/forwarding:1" for device in ("eth0", "eth1")),
        "lb1 ipv4/conf/eth1/accept_local:1",
        "lb2 ipv4/conf/eth0/forwarding:1",
        *(f"{host} ipv6/conf/all/forwarding:1" for host in ("lb1", "lb2")),
        *(f"{leg}/accept_ra:2" for leg in ("lb1 ipv6/conf/eth0", "lb1 ipv6/conf/eth1", "lb2 ipv6/conf/eth0")),
        *(
            f"{host} ipv4/conf/all/{knob}"
            for host in ("near1", "near2", "far1")
            for knob in ("arp_ignore:1", "arp_announce:2")
        ),
        # near1 has two interfaces and a strict filter; near2 has its filter off, and it stays off.
        "near1 ipv4/conf/eth0/rp_filter:2",
    }


def test_backends_of_the_nat_topologies_are_left_as_they_were(before, applied):
    assert {fact for fact in before ^ applied if fact.startswith(("back1", "back2", "deep1"))} == set()


def test_foreign_tables_and_routing_rules_are_untouched(before, applied):
    foreign = {fact for fact in before if " nft " in fact or " route " in fact}
    assert any("fwmark 0x2a" in fact for fact in foreign)
    assert foreign - applied == set()


@both_families
def test_foreign_rules_and_marks_work_beside_the_farms(stage, applied, family):
    assert_foreign_rules_work(stage, family)
    for farm in FARMS.values():
        assert backends_of(stage.ask(farm.vips[family], farm.ports[0])) == farm.backends, farm.name


@both_families
def test_a_backend_that_must_find_its_gateway_to_reply_does_not_ask_as_the_vip(stage, applied, claims, family):
    stage["near2"].run("ip neighbour flush all")
    with watch(stage["router"], WATCHED) as seen:
        assert "near2" in backends_of(stage.ask(FARMS["dsr"].vips[family]))
        assert who_has(stage["router"], FARMS["dsr"].vips[family]) == {stage.mac("lb1")}
    assert {claim.mac for claim in seen} == {stage.mac("lb1")}


def test_removal_from_the_balancers_alone_restores_every_host(stage, before, applied):
    inventory = stage.inventory.copy()
    inventory.group_vars["balancers"] = {"lb_present": False}
    stage.run(inventory=inventory)
    assert stage.snapshots(*MANAGED_HOSTS) ^ before == set()


def test_removal_from_all_hosts_restores_them_and_a_second_one_changes_nothing(stage, before, applied):
    stage.run()
    inventory = stage.inventory.copy()
    inventory.group_vars["all"] = {"lb_present": False}
    stage.run(inventory=inventory)
    assert stage.snapshots(*MANAGED_HOSTS) ^ before == set()
    for family in (4, 6):
        assert_foreign_rules_work(stage, family)
    assert not any(stage.run(inventory=inventory).changed.values())


def test_only_one_balancer_has_claimed_the_vips_through_all_of_this(stage, applied, claims):
    assert set(claims) == {(address, stage.mac("lb1")) for address in WATCHED}
