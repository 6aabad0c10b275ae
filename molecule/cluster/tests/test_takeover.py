"""A balancer fails, is cut off or stands by, and connections go on."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle

from clustering import (
    COPYING_SECONDS,
    PATIENCE,
    Streams,
    Traffic,
    backend_of,
    holders,
    main_pids,
    play,
    problems,
    seconds_until_served,
    settled,
)
from clusters import BRIEF, BRIEF_IDLE_SECONDS, FARMS, GATEWAYS, OF_THE_TRIO, PAIR, SERVICES, TRIO, VIP, VIP6

from lab.client import Client
from lab.neighbours import who_has
from lab.process import wait_for
from lab.wiring import unplug
from stage import backends_of, farm, vips

FIRST = dict(zip(FARMS, ("near1", "near1", "near1", "back1", "back1"), strict=True))
STICKY = SERVICES[2:4]
DEPLOY = """
- hosts: {host}
  gather_facts: false
  tasks:
    - nftfarm.lb.backend: {{farm: dsr, name: near1, {order}}}
"""


def order_all(node, verb):
    node.run(" && ".join(f"nftfarm {verb} {name} {backend}" for name, backend in FIRST.items()))


@contextmanager
def partitioned(node, other):
    """Both stay in reach of everyone else."""
    macs = ", ".join(leg.mac for leg in other.interfaces)
    addresses = ", ".join(str(leg.addresses[0].ip) for leg in other.interfaces)
    rules = f"""table inet partition {{
        chain in {{ type filter hook prerouting priority -400; ether saddr {{ {macs} }} drop; }}
        chain out {{ type filter hook postrouting priority 400; ip daddr {{ {addresses} }} drop; }}
    }}"""
    node.run("nft -f -", stdin=rules)
    try:
        yield
    finally:
        node.run("nft delete table inet partition")


def test_one_balancer_answers_for_every_vip_and_the_gateway(lab, pair):
    def has_them_all():
        active, _ = settled(lab, PAIR, VIP)
        front, back = ({leg.mac} for leg in active.interfaces)
        return all(who_has(lab["router"], address) == front for address, _ in SERVICES) and all(
            who_has(lab["back1"], address) == back for address in GATEWAYS
        )

    wait_for(has_them_all, "one balancer alone to answer", timeout=20)


def test_streams_pins_and_drains_outlive_a_power_cut_and_the_way_back(lab, pair):
    active, other = pair
    with Streams(lab["client"], SERVICES) as streams:
        streams.open(6)
        order_all(active, "drain")
        assert {name for names in streams.open(6).values() for name in names} == {"near2", "back2"}
        # Those that were opened meanwhile are now where only their pins say.
        order_all(active, "enable")
        streams.open(6)
        active.run("nftfarm drain snat near1")
        time.sleep(COPYING_SECONDS)

        active, other = settled(lab, PAIR, VIP)
        lab.power_off(active.name, orderly=False)
        seconds = [seconds_until_served(lab["client"], service) for service in SERVICES[:2]]
        print(f"takeover in {sum(seconds):.2f} s")
        assert sum(seconds) < 2
        assert streams.broken() == {}
        assert {Client(lab["client"]).ask(*service).backend for service in STICKY} == {"near2"}
        streams.open(2)

        with Traffic(lab["client"], SERVICES[:2]):
            lab.power_on(active.name)
            assert settled(lab, PAIR, VIP) == [other, active], "it has failed back"
        other.run("nftfarm standby")
        assert holders(lab, PAIR, VIP) == [active.name]
        assert streams.broken() == {}
        assert {Client(lab["client"]).ask(*service).backend for service in STICKY} == {"near2"}
        assert streams.open(10)[SERVICES[4]] == {"near2"}
    assert [backend_of(node, "snat", "near1")["state"] for node in pair] == ["draining"] * 2
    other.run("nftfarm resume && nftfarm enable snat near1")


def test_standby_drops_nothing_and_the_last_balancer_refuses_it(lab, pair):
    active, other = pair
    with Traffic(lab["client"], SERVICES):
        active.run("nftfarm standby")
        refusal = other.run("nftfarm standby", check=False)
        assert refusal.returncode == 1
        assert "no other balancer is ready" in refusal.stderr
        assert holders(lab, PAIR, VIP) == [other.name]
        assert problems(active) == []
        active.run("nftfarm resume")


def test_a_balancer_that_was_away_catches_up_before_it_serves(lab, pair, client, tmp_path):
    active, away = pair
    lab.power_off(away.name)
    (tmp_path / "deploy.yml").write_text(DEPLOY.format(host=active.name, order="state: draining, weight: 7"))
    play(lab, tmp_path / "deploy.yml")
    lab.power_on(away.name)
    settled(lab, PAIR, VIP)
    active.run("nftfarm standby")

    assert backends_of(client.ask_from(range(21000, 21040), VIP, 8080)) == {"near2"}
    assert backend_of(away, "dsr", "near1")["weight"] == 7
    active.run("nftfarm resume")
    away.run("nftfarm enable dsr near1 && nftfarm weight dsr near1 inventory")
    wait_for(lambda: backend_of(active, "dsr", "near1")["share"] == 0.5, "the orders to be copied")


def test_a_partition_heals_to_one_holder_with_usable_addresses_and_both_sides_orders(lab, pair):
    active, other = pair
    with Streams(lab["client"], SERVICES) as streams:
        streams.open(5)
        time.sleep(COPYING_SECONDS)
        with partitioned(active, other):
            wait_for(lambda: len(holders(lab, PAIR, VIP6)) == 2, "both to hold the VIPs")
            active.run("nftfarm weight snat near1 3")
            other.run("nftfarm weight snat near2 5")
            report = play(lab, "playbooks/status.yml", "--limit", "pair", check=False)
            time.sleep(2)
            assert streams.broken() == {}
        assert report.returncode
        assert "lb1 and lb2 all hold the VIPs" in report.prose
        assert "snat: near1 (10.0.0.11): up, enabled, weight" in report.prose.partition("Fail on a disagreement")[2]

        winner, _ = settled(lab, PAIR, VIP)
        assert streams.broken() == {}
        streams.open(2)
    assert [node.run("ip -6 address show tentative; ip -6 address show dadfailed").stdout for node in pair] == ["", ""]
    for family_vip in (VIP, VIP6):
        assert winner.interfaces[0].mac in lab["router"].run(f"ip neighbour show {family_vip}").stdout
    for node in pair:
        assert [backend_of(node, "snat", name)["weight"] for name in ("near1", "near2")] == [3, 5]
    report = play(lab, "playbooks/status.yml", check=False)
    assert report.returncode == 0, report.output
    assert "snat: near2 (10.0.0.12): up, enabled, weight 5" in report.prose
    active.run("nftfarm weight snat near1 inventory && nftfarm weight snat near2 inventory")


def test_three_balancers_on_ipv6_multicast_keep_streams_through_two_losses(lab):
    with Streams(lab["client"], [OF_THE_TRIO]) as streams:
        left = list(TRIO)
        while len(left) > 1:
            streams.open(20)
            time.sleep(COPYING_SECONDS)
            active = settled(lab, left, OF_THE_TRIO[0])[0].name
            lab.power_off(active, orderly=False)
            left.remove(active)
            assert streams.broken() == {}
        lab.power_on(*set(TRIO).difference(left))
        settled(lab, TRIO, OF_THE_TRIO[0])[0].run("nftfarm standby && nftfarm resume")
        assert streams.broken() == {}


def test_busy_streams_outlive_their_idle_timeout_between_two_moves(lab):
    def move():
        settled(lab, TRIO, BRIEF[0])[0].run("nftfarm standby && nftfarm resume")

    with Streams(lab["client"], [BRIEF]) as streams, ThreadPoolExecutor(1) as mover:
        for pause in (COPYING_SECONDS, BRIEF_IDLE_SECONDS + 2):
            streams.open(10)
            moved = mover.submit(lambda pause=pause: time.sleep(pause) or move())
            while not wait([moved], timeout=0.5).done:
                assert streams.broken() == {}
            moved.result()
        assert streams.broken() == {}


def test_a_power_cut_loses_only_flows_of_its_last_moments(lab, pair):
    active, _ = pair
    # In a handover, a new flow of a stateless farm depends on its pin.
    active.run("nftfarm drain dsr near1")
    client, opened, services = Client(lab["client"], timeout=0.5), [], (SERVICES[0], SERVICES[4])
    with ExitStack() as stack, ThreadPoolExecutor(1) as cutter:
        # The cable alone, since the rest of a power cut can take longer than the takeover.
        cut = cutter.submit(
            lambda: time.sleep(COPYING_SECONDS + 1) or unplug(lab.controller, [active.interfaces[0].port])
        )
        for service in cycle(services):
            if wait([cut], timeout=0.01).done:
                break
            with suppress(OSError):
                flow = stack.enter_context(client.connect(*service))
                opened.append((service, flow, flow.ask().backend, time.monotonic()))
        cut.result()
        lab.power_off(active.name, orderly=False)
        for service in services:
            seconds_until_served(lab["client"], service)
        last, ages = opened[-1][-1], {service: [0.0] for service in services}
        for service, flow, backend, at in opened:
            flow.socket.settimeout(PATIENCE if last - at > COPYING_SECONDS else 1)
            with suppress(OSError):
                if flow.ask().backend == backend:
                    continue
            ages[service].append(round(last - at, 3))
    lab.power_on(active.name)
    settled(lab, PAIR, VIP)[0].run("nftfarm enable dsr near1")

    print(f"of {len(opened)} flows, lost by age:", {service: lost[1:] for service, lost in ages.items()})
    assert last - opened[0][-1] > COPYING_SECONDS
    assert max(map(max, ages.values())) < COPYING_SECONDS


def test_a_run_adds_a_vip_under_load_by_reloading_and_spares_foreign_files(lab, pair, site):
    foreign = ("/etc/keepalived/keepalived.conf", "/etc/bird/bird.conf", "/etc/conntrackd/conntrackd.conf")
    fingerprint = f"sha256sum {' '.join(foreign)}"
    before = [
        node.run(f"echo '# not ours' | tee -a {' '.join(foreign)} >/dev/null; {fingerprint}").stdout for node in pair
    ]
    units = ("nftfarm-vrrp", "nftfarm-conntrack")
    pids = [main_pids(lab, PAIR, unit) for unit in units]
    inventory = site.inventory()
    inventory.group_vars["pair"]["lb_farm_added"] = farm(160, "snat", "near", balancers="pair")

    with Streams(lab["client"], SERVICES) as streams, Traffic(lab["client"], SERVICES):
        streams.open(3)
        play(lab, "site.yml", "--limit", "pair", inventory=inventory)
        assert streams.broken() == {}
    for address in vips(160):
        assert Client(lab["client"], timeout=15).ask(address, 80).client == address
    assert [main_pids(lab, PAIR, unit) for unit in units] == pids
    assert [node.run(fingerprint).stdout for node in pair] == before
