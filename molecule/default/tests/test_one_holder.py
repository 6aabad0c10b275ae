"""Two balancers never both answer for a VIP. Each test takes the cluster one step further from the one before."""

from contextlib import contextmanager
from itertools import groupby

import pytest

from lab.description import Host
from lab.neighbours import watch, who_has
from stage import backends_of, farm, staged, vips

WEB, TAKEN = 100, 77


@pytest.fixture(scope="module")
def stage():
    with staged("lb2", "near2", stranger=Host({"front": TAKEN})) as stage:
        groups = {"balancers": ["lb2"], "first": ["lb1"], "second": ["lb2"], "web": ["near2"]}
        stage.describe(groups, {"web": farm(WEB, "dsr")})
        stage.run()
        # From here on the cluster has a newcomer, which sorts first.
        stage.inventory.groups["balancers"]["hosts"]["lb1"] = None
        yield stage


@contextmanager
def held_in_turn_by(stage, *balancers):
    with watch(stage["router"], vips(WEB)) as claims:
        yield
        for address in vips(WEB):
            assert who_has(stage["router"], address) == {stage.mac(balancers[-1])}
            assert backends_of(stage.ask(address, count=3)) == {"near2"}
    for address in vips(WEB):
        turns = [mac for mac, _ in groupby(claim.mac for claim in claims if claim.address == address)]
        assert turns == [stage.mac(name) for name in balancers]


def test_a_newcomer_that_is_set_up_alone_leaves_the_vip_with_its_holder(stage):
    with held_in_turn_by(stage, "lb2"):
        stage.run("--limit", "lb1")


def test_a_newcomer_that_sorts_first_leaves_the_vip_with_its_holder_even_after_a_boot(stage):
    with held_in_turn_by(stage, "lb2"):
        stage.run()
        stage.lab.reboot("lb1")


def test_a_vip_does_not_move_in_a_run_that_leaves_out_its_holder(stage):
    inventory = stage.inventory.copy()
    inventory.farms["web"]["balancers"] = "first"
    with held_in_turn_by(stage, "lb2"):
        run = stage.run("--limit", "lb1", inventory=inventory, check=False)
    assert f"{stage.mac('lb2')} already answers for 10.0.0.100" in run.prose


def test_a_vip_that_another_host_answers_for_is_refused(stage):
    inventory = stage.inventory.copy()
    inventory.group_vars["all"]["lb_farm_clash"] = farm(TAKEN, "dsr", "web")
    run = stage.run(inventory=inventory, check=False)
    assert run.returncode
    for address in vips(TAKEN):
        message = f"lb_farm_clash.vips: the host with the MAC {stage.mac('stranger')} already answers for {address}"
        assert message in run.prose
        assert who_has(stage["router"], address) == {stage.mac("stranger")}


def test_a_vip_is_given_up_before_it_is_taken_when_it_changes_cluster_and_when_its_holder_is_removed(stage):
    stage.inventory.farms["web"]["balancers"] = "first"
    with stage.slowed("lb2", 1), held_in_turn_by(stage, "lb2", "lb1"):
        stage.run()

    stage.inventory.farms["web"]["balancers"] = "balancers"
    stage.inventory.host("lb1")["lb_present"] = False
    with held_in_turn_by(stage, "lb1", "lb2"):
        stage.run()
