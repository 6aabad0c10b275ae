"""Backends and farms that come and go. Each fixture is one more run, so the tests stand in the order of those."""

from contextlib import ExitStack

import pytest

from lab.client import Client
from lab.neighbours import who_has
from lab.process import wait_for
from stage import TOPOLOGIES, backends_of, both_families, farm, staged, vip, vips

HOSTS = ["lb1", "near1", "near2", "far1", "back1"]
GROWING = {"dsr": 100, "l3dr": 101}
BYPASSED = {"dnat": 110, "stateless_nat": 111}
DOOMED = dict(zip(TOPOLOGIES, range(120, 125), strict=True))
FORGOTTEN = 130


@pytest.fixture(scope="module")
def stage():
    with staged(*HOSTS) as stage:
        groups = {"balancers": ["lb1"], "web": ["near2"], "gated": ["back1"], "idle": ["near1", "far1"]}
        farms = {f"growing_{name}": farm(number, name, "web") for name, number in GROWING.items()}
        for index, (name, number) in enumerate(BYPASSED.items()):
            farms[f"gated_{name}"] = farm(number, name, "gated", backend_port=8080 + index)
        stage.describe(groups, farms)
        yield stage


@pytest.fixture(scope="module")
def untouched(stage):
    return stage.snapshots("near1", "back1")


@pytest.fixture(scope="module")
def serving(stage, untouched):
    stage.run()


def add_to(stage, group, host):
    stage.inventory.groups[group]["hosts"][host] = None


def remove_from(stage, group, host):
    del stage.inventory.groups[group]["hosts"][host]


@pytest.fixture(scope="module")
def bypassed(stage, serving):
    """far1 joins farms that need the balancer as their gateway, but its replies go straight to the router."""
    add_to(stage, "gated", "far1")
    run = stage.run(check=False)
    remove_from(stage, "gated", "far1")
    return run


@pytest.mark.parametrize("topology", BYPASSED)
def test_replies_that_would_bypass_the_balancer_fail_the_run_with_the_cure(bypassed, topology):
    assert bypassed.returncode
    for address in ("10.0.3.11", "fd00:3::11"):
        assert (
            f"lb_farm_gated_{topology}.topology: {topology} needs replies to pass lb1, but those of far1 ({address})"
            in bypassed.prose
        )
    assert "route them through lb1, or use snat" in bypassed.prose


@both_families
@pytest.mark.parametrize("topology", BYPASSED)
def test_a_backend_whose_replies_would_bypass_the_balancer_gets_no_traffic(stage, bypassed, topology, family):
    assert backends_of(stage.ask(vip(BYPASSED[topology], family))) == {"back1"}


@pytest.fixture(scope="module")
def grown(stage, serving):
    """near1 joins under load, and farms come that a later run deletes. Gives the loads."""
    add_to(stage, "web", "near1")
    for index, (name, number) in enumerate(DOOMED.items()):
        stage.define(**{f"doomed_{name}": farm(number, name, "gated", ports=8083 + index, protocols=["tcp", "udp"])})
    stage.inventory.farms["doomed_snat"].update(ports="all", protocols="all")
    stage.inventory.groups["forgotten"] = {"hosts": {"near2": None}}
    stage.inventory.group_vars["forgotten"] = {"lb_farm_forgotten": farm(FORGOTTEN, "dsr")}
    with stage.slowed("near1", 0.3), ExitStack() as stack:
        # Shorter than the wait before a SYN is sent again, which would hide a lost one.
        hasty = Client(stage["client"], timeout=0.9)
        loads = [stack.enter_context(hasty.load(address, 80)) for address in vips(*GROWING.values())]
        stage.run()
        wait_for(lambda: all("near1" in backends_of(load.answers) for load in loads), "near1 to answer", timeout=10)
    return loads


def test_a_new_backend_is_ready_before_it_gets_its_first_request(grown):
    assert [(load.failures, backends_of(load.answers)) for load in grown] == [([], {"near1", "near2"})] * 4


def test_a_farm_whose_group_became_empty_fails_the_run_and_keeps_serving(stage, grown):
    inventory = stage.inventory.copy()
    inventory.groups["forgotten"]["hosts"].clear()
    run = stage.run(inventory=inventory, check=False)
    assert run.returncode
    assert "lb_farm_forgotten.group: the farm runs on lb1, but its group" in run.prose
    assert backends_of(stage.ask(vip(FORGOTTEN, 4)) + stage.ask(vip(FORGOTTEN, 6))) == {"near2"}


@pytest.fixture(scope="module")
def shrunk(stage, grown):
    """near1 leaves its group unannounced, and the doomed farms are deleted while they have connections."""
    remove_from(stage, "web", "near1")
    stage.define(**{f"doomed_{name}": None for name in DOOMED})
    services = [(address, 8083 + index) for index, number in enumerate(DOOMED.values()) for address in vips(number)]
    with ExitStack() as stack:
        flows = [stack.enter_context(stage.client.connect(*to, kind)) for to in services for kind in ("tcp", "udp")]
        assert backends_of(flow.ask() for flow in flows) == {"back1"}
        for address in vips(DOOMED["snat"]):
            assert backends_of(stage.client.ask(address, 8083, kind) for kind in ("sctp", "other")) == {"back1"}
        bystander = stack.enter_context(stage.client.connect(vip(BYPASSED["dnat"], 4), 80))
        run = stage.run()
        for flow in flows:
            flow.socket.settimeout(0.05)
        yield run, flows, bystander


def test_a_backend_that_left_unannounced_is_named_and_gets_no_new_connection(stage, shrunk):
    for name, number in GROWING.items():
        assert f"lb_farm_growing_{name}: near1 left the farm without lb_state: absent" in shrunk[0].prose
        assert backends_of(stage.ask(vip(number, 4)) + stage.ask(vip(number, 6))) == {"near2"}


def test_a_deleted_farm_leaves_nothing_on_the_balancer_or_its_backend(stage, untouched, shrunk):
    traces = ["doomed", *vips(*DOOMED.values())]
    facts = stage.snapshots("lb1") | set(stage["lb1"].run("conntrack -L; conntrack -L -f ipv6").stdout.splitlines())
    facts |= set(stage["lb1"].run("grep -rh '' /etc/nftfarm /var/lib/nftfarm").stdout.split(","))
    assert {fact for fact in facts if any(trace in fact for trace in traces)} == set()
    assert {fact for fact in stage.snapshots("back1") ^ untouched if fact.startswith("back1")} == set()
    assert [address for address in vips(DOOMED["dsr"]) if who_has(stage["router"], address)] == []


def test_a_deleted_farm_loses_its_connections_and_other_farms_keep_theirs(shrunk):
    _, flows, bystander = shrunk
    for flow in flows:
        with pytest.raises((TimeoutError, ConnectionError)):
            flow.ask()
    assert bystander.ask().backend == "back1"


def test_an_absent_backend_leaves_the_pool_and_is_restored(stage, untouched, shrunk):
    add_to(stage, "web", "near1")
    stage.inventory.host("near1")["lb_state"] = "absent"
    run = stage.run()
    assert "left the farm" not in run.prose
    assert {fact for fact in stage.snapshots("near1") ^ untouched if fact.startswith("near1")} == set()
    for address in vips(*GROWING.values()):
        assert backends_of(stage.ask(address)) == {"near2"}
