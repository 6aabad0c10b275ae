"""Runs on a cluster that is serving: what is not asked for stays as it is, and drift is put right."""

from contextlib import ExitStack, contextmanager

import pytest
from booting import wait_until_served

from lab.neighbours import who_has
from stage import TOPOLOGIES, backends_of, both_families, farm, staged, vip, vips

HOSTS = ["lb1", "lb2", "near1", "near2", "back1", "back2"]
NUMBERS = dict(zip(TOPOLOGIES, range(100, 105), strict=True))
PORTS = dict(zip(TOPOLOGIES, range(8080, 8085), strict=True))
SERVICES = [(vip(NUMBERS[name], family), PORTS[name]) for name in TOPOLOGIES for family in (4, 6)]
BEHIND = ("dnat", "stateless_nat")


@pytest.fixture(scope="module")
def stage():
    with staged(*HOSTS) as stage:
        clusters = {"balancers": ["lb1", "lb2"], "first": ["lb1"], "second": ["lb2"]}
        farms = {
            f"steady_{name}": farm(NUMBERS[name], name, "near", ports=PORTS[name])
            | ({"group": "back", "balancers": "first"} if name in BEHIND else {})
            for name in TOPOLOGIES
        }
        # With fewer services, one more would rightly change how all of them are matched.
        farms["fickle"] = farm(110, "dsr", "near", ports=[53, 80])
        farms["second"] = farm(111, "l3dr", "near", balancers="second")
        stage.describe(clusters | {"near": ["near1", "near2"], "back": ["back1", "back2"]}, farms)
        stage.run()
        yield stage


def choices(stage, ports, services=SERVICES):
    return {service: [answer.backend for answer in stage.client.ask_from(ports, *service)] for service in services}


@contextmanager
def undisturbed(stage):
    """Every steady farm has held connections and a stream of new ones during the block, and none may suffer."""
    with ExitStack() as stack:
        flows = [flow for service in SERVICES for flow in stack.enter_context(stage.client.hold(6, *service))]
        before = [flow.ask().backend for flow in flows]
        loads = [stack.enter_context(stage.client.load(*service, rate=20)) for service in SERVICES]
        yield
        assert [flow.ask().backend for flow in flows] == before
    assert [load.failures for load in loads] == [[]] * len(SERVICES)
    assert all(load.answers for load in loads)


def reversed_throughout(value):
    if isinstance(value, dict):
        return {key: reversed_throughout(value[key]) for key in reversed(value)}
    return [reversed_throughout(item) for item in reversed(value)] if isinstance(value, list) else value


def steady_handles(stage):
    rules = stage.objects("lb1", "rule")
    return {(rule["family"], rule["chain"], rule["handle"]) for rule in rules if "steady_" in rule["chain"]}


def test_an_inventory_in_another_order_changes_nothing_and_moves_no_flow(stage):
    ports, inventory = stage.new_ports(30), stage.inventory.copy()
    inventory.groups, inventory.group_vars = map(reversed_throughout, (inventory.groups, inventory.group_vars))
    before = choices(stage, ports)
    with undisturbed(stage):
        assert stage.run(inventory=inventory).changed == dict.fromkeys(HOSTS, 0)
    assert choices(stage, ports) == before


@both_families
@pytest.mark.parametrize("topology", ["snat", "dsr", "l3dr"])
def test_two_balancers_choose_alike(stage, topology, family):
    ports, address = stage.new_ports(60), vip(NUMBERS[topology], family)
    service = [(address, PORTS[topology])]
    by_first = choices(stage, ports, service)
    stage["router"].run(f"ip route add {address} via {stage['lb2'].address(family)}")
    try:
        assert choices(stage, ports, service) == by_first
    finally:
        stage["router"].run(f"ip route delete {address}")
    assert set(by_first[service[0]]) == {"near1", "near2"}


def test_a_change_is_previewed_then_made_under_load_and_leaves_other_farms_alone(stage):
    stage.inventory.farms["fickle"]["ports"] = [53, 80, 443]
    stage.inventory.host("near1")["lb_weight"] = {"fickle": 0}
    stage.define(added=farm(112, "snat", "near"))
    before, handles = stage.snapshots(*HOSTS), steady_handles(stage)

    preview = stage.run("--check", "--diff")
    assert stage.snapshots(*HOSTS) ^ before == set()
    differences = [line for line in preview.output.splitlines() if line.startswith(("+", "-"))]
    for words in (("10.0.0.110", "443"), ("fickle", "near2"), ("added",), ("address fd00::112",)):
        assert any(all(word in line for word in words) for line in differences), words
    assert [line for line in differences if "steady_" in line or len(line) > 200] == []

    with undisturbed(stage):
        assert stage.run().changed == preview.changed
    assert steady_handles(stage) == handles != set()
    for family in (4, 6):
        assert backends_of(stage.ask(vip(110, family), 443)) == {"near2"}
        assert backends_of(stage.ask(vip(112, family))) == {"near1", "near2"}


def test_a_bad_inventory_is_refused_whole_and_changes_neither_kernel_nor_file(stage):
    inventory, before = stage.inventory.copy(), stage.snapshots(*HOSTS)
    inventory.farms["steady_dsr"]["ports"] = 443
    inventory.group_vars["all"] |= {
        "lb_farm_empty": farm(120, "dsr", "near", ports=""),
        "lb_farm_typo": farm(121, "dsr", "near", sheduler="hash"),
        "lb_farm_greedy": farm(2, "snat", "near", ports="all"),
        "lb_farm_undefined": farm(122, "dsr", "near", ports="{{ no_such_variable }}"),
    }
    with undisturbed(stage):
        run = stage.run(inventory=inventory, check=False)
    assert run.returncode
    for message in (
        "lb_farm_empty.ports: '' is not a port",
        "lb_farm_typo.sheduler: unknown key, set to 'hash'; did you mean scheduler?",
        "lb_farm_greedy.ports: all on 10.0.0.2 would capture the SSH connection to lb1",
        "lb_farm_undefined: cannot be worked out",
    ):
        assert message in run.prose
    assert "Traceback" not in run.output
    assert stage.snapshots(*HOSTS) ^ before == set()


def test_capturing_ssh_is_refused_even_where_the_inventory_hides_the_login_address(stage):
    inventory, before = stage.inventory.copy(), stage.snapshots("lb1", "lb2")
    inventory.host("lb2").update(ansible_host="alias", ansible_ssh_common_args="-oHostName=fd00::3")
    inventory.group_vars["all"]["lb_farm_greedy"] = farm(3, "snat", "near", ports="1-1024", balancers="second")
    # Another fault that only the survey shows: it would cut the balancer off from these backends.
    inventory.group_vars["all"]["lb_farm_own"] = farm(3, "dsr", "near", ports=8089, balancers="second", check="none")
    run = stage.run(inventory=inventory, check=False)
    assert run.returncode
    assert "lb_farm_greedy.ports: 1-1024 on fd00::3 would capture the SSH connection to lb2" in run.prose
    for address in vips(3):
        assert f"lb_farm_own.vips: lb2 reaches the backends from {address}" in run.prose
    assert stage.snapshots("lb1", "lb2") ^ before == set()


def test_a_run_repairs_rules_pools_vips_and_sysctls(stage):
    chains = [chain for chain in stage.objects("lb1", "chain") if "steady_snat" in chain["name"]]
    maps = [found for found in stage.objects("lb1", "map") if "steady_dnat" in found["name"]]
    damage = [f"flush chain {chain['family']} {chain['table']} {chain['name']}" for chain in chains]
    damage += [f"flush map {found['family']} {found['table']} {found['name']}" for found in maps]
    # The agent would heal some of this itself. Under its lock, it is not caught halfway through a change.
    stage["lb1"].run("flock /run/nftfarm systemctl kill --signal=STOP nftfarm-agent")
    try:
        stage["lb1"].run("nft -f -", stdin="\n".join(damage) + "\n")
        for address in vips(NUMBERS["stateless_nat"]):
            stage["lb1"].run(f"ip address flush dev eth0 to {address}")
        stage["router"].run("ip neighbour flush all")
        for host in ("near1", "near2"):
            stage[host].run("nft flush table inet nftfarm_backend")
            stage[host].run("for vip in 10.0.0.103 fd00::103; do ip address flush lo to $vip; done")
        stage["near2"].run("echo 0 > /proc/sys/net/ipv4/conf/all/arp_ignore")
        assert [service for service in SERVICES if stage.serves(*service)] == []
        run = stage.run()
    finally:
        stage["lb1"].run("systemctl kill --signal=CONT nftfarm-agent")
    assert {host for host, count in run.changed.items() if count} == {"lb1", "near1", "near2"}
    assert all(len(set(chosen)) == 2 for chosen in choices(stage, stage.new_ports(30)).values())
    assert who_has(stage["router"], vip(NUMBERS["dsr"], 4)) == {stage.mac("lb1")}


def test_a_run_repairs_units_so_that_the_farms_survive_the_next_boot(stage):
    stage["lb2"].run("systemctl disable --now nftfarm nftfarm-agent; rm /etc/systemd/system/nftfarm*.service")
    stage["near1"].run("systemctl disable nftfarm-backend")
    stage["near2"].run("rm -r /usr/local/lib/nftfarm; echo damaged > /etc/nftfarm/backend.json")
    assert {host for host, count in stage.run().changed.items() if count} == {"lb2", "near1", "near2"}
    stage.lab.reboot("lb2", "near1", "near2")
    for address in vips(111):
        wait_until_served(stage, address, 80, {"near1", "near2"})
