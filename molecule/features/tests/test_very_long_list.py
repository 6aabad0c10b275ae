"""Half a million entries, loaded and replaced under traffic. These tests run in order and leave the list in place."""

import ipaddress
import random
import threading
import time
from contextlib import contextmanager

import pytest
from featured import FARMS, SILENCE, ask, heard, knock, source

from farms import INVENTORY
from lab.process import wait_for
from lab.site import Site

ENTRIES = 500_000
FARM = FARMS["marked_dsr"]
ALWAYS, AT_FIRST, LATER = 41, 42, 43
# Reading such a list back from the kernel takes several times as long.
QUICK = 10


def entries():
    """Addresses and prefixes that do not merge, a tenth of them IPv6, none of them in the lab."""
    for at, block in enumerate(random.Random(4).sample(range(11 << 16, 127 << 16), ENTRIES)):
        if at % 10:
            yield f"{ipaddress.IPv4Address(block << 8)}{'/25' * (at % 2)}\n"
        else:
            yield f"3fff:{block >> 16:x}:{block & 0xFFFF:x}::{'/64' * (at % 20 == 0)}\n"


@pytest.fixture(scope="module")
def apply(lab, tmp_path_factory):
    site, path, bulk = Site(lab, INVENTORY), tmp_path_factory.mktemp("lists") / "long.txt", "".join(entries())
    inventory = site.inventory()
    # The other farms would only make each run longer.
    unmarked = {key: value for key, value in FARM.settings.items() if not key.startswith("mark")}
    inventory.group_vars["all"] = {f"lb_farm_{FARM.name}": unmarked | {"deny": {"file": str(path)}}}
    inventory.host("web1").pop("lb_mark")
    inventory.host("lb1")["lb_allow"] = ["192.0.2.0/26", "2001:db8::/121"]

    def run(*numbers, weight=1):
        path.write_text(bulk + "".join(f"{source(family, n)}\n" for n in numbers for family in (4, 6)))
        inventory.host("web2")["lb_weight"] = weight
        with timed(f"run with {numbers}, weight {weight}"):
            return site.run("--limit", "lb1", inventory=inventory)

    return run


@contextmanager
def timed(what):
    start = time.monotonic()
    yield lambda: time.monotonic() - start
    print(f"{what}: {time.monotonic() - start:.1f} s")


def kept_out(outside, number):
    with knock(outside, source(4, number), FARM) as old, knock(outside, source(6, number), FARM) as new:
        time.sleep(SILENCE)
        return [not heard(old), not heard(new)]


def serving(client):
    return {answer.backend for answer in client.ask_from(range(23000, 23030), FARM.vips[4], FARM.port)}


@contextmanager
def knocking(outside, number):
    """Gives the count of knocks, and of those that were answered."""
    counts, done = [0, 0], threading.Event()

    def work():
        for _ in range(60_000):
            with knock(outside, source(4, number), FARM) as old, knock(outside, source(6, number), FARM) as new:
                if done.wait(0.005):
                    return
                counts[0] += 2
                counts[1] += heard(old) + heard(new)

    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    try:
        yield counts
    finally:
        done.set()
        worker.join()


def test_it_loads_and_is_replaced_with_no_gap_and_no_lost_request(outside, client, apply):
    with client.load(FARM.vips[4], FARM.port) as old, client.load(FARM.vips[6], FARM.port) as new:
        apply(ALWAYS, AT_FIRST)
        assert kept_out(outside, AT_FIRST) == [True, True]
        with knocking(outside, ALWAYS) as counts:
            apply(ALWAYS, LATER)
    assert counts[0] > 100
    assert counts[1] == 0
    assert kept_out(outside, LATER) == [True, True]
    assert all(ask(outside, source(family, AT_FIRST), FARM).echo for family in (4, 6))
    assert old.answers
    assert new.answers
    assert old.failures + new.failures == []


def test_a_rerun_changes_nothing(apply):
    assert apply(ALWAYS, LATER).changed == {"lb1": 0}


def test_the_balancers_allow_list_holds_beside_it(outside):
    assert kept_out(outside, 200) == [True, True]


@pytest.mark.parametrize(("number", "whose"), [(LATER, "farm's"), (200, "balancer's")])
def test_explain_names_the_list(lab, number, whose):
    assert f"denied by the {whose}" in lab["lb1"].run(f"nftfarm explain {source(4, number)} {FARM.vips[4]}:443").stdout


def test_a_run_that_changes_the_pool_keeps_the_list(outside, client, apply):
    apply(ALWAYS, LATER, weight=0)
    assert serving(client) == {"web1"}
    assert kept_out(outside, LATER) == [True, True]


def test_a_weight_and_a_verdict_do_not_wait_for_the_list(lab, outside, client):
    assert kept_out(outside, LATER) == [True, True]
    with timed("weight") as seconds:
        lab["lb1"].run(f"nftfarm weight {FARM.name} web2 1")
        assert seconds() < QUICK
    assert serving(client) == {"web1", "web2"}
    for command in (f"status {FARM.name}", "metrics", f"explain 11.0.0.1 {FARM.vips[4]}:443"):
        with timed(command) as seconds:
            lab["lb1"].run(f"nftfarm {command}")
            assert seconds() < QUICK

    def web1_is_out():
        try:
            return serving(client) == {"web2"}
        except ConnectionError:
            return False

    lab["web1"].run("systemctl stop echo")
    try:
        with timed("a verdict, its checks included"):
            wait_for(web1_is_out, "web1 to leave the pool", timeout=QUICK + 5)
    finally:
        lab["web1"].run("systemctl start echo")
