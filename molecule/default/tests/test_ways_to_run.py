"""The collection as others use it: installed elsewhere, from their own playbook, and with their own names."""

import shutil
from dataclasses import replace

import pytest
from booting import wait_until_served

from lab import Description
from lab.cores import NEWEST, OLDEST, ansible
from lab.neighbours import who_has
from lab.process import run, wait_for
from lab.site import CHECKOUT
from stage import INVENTORY, backends_of, farm, staged, vip, vips

OWN_PLAYBOOK = """
- hosts: web
  become: true
  serial: 1
  roles: [{role: nftfarm.lb.backend, tags: lb}]
- hosts: balancers
  become: true
  serial: 1
  vars:
    lb_farm_own: {group: web, vips: [10.0.0.109, "fd00::109"], ports: "{{ own_port }}"}
    own_port: 8080
  roles: [{role: nftfarm.lb.balancer, tags: lb}]
"""
EVERY_PLAYBOOK = """
- import_playbook: nftfarm.lb.site
- import_playbook: nftfarm.lb.status
- import_playbook: nftfarm.lb.deploy
- import_playbook: nftfarm.lb.verify
- hosts: far1
  gather_facts: false
  tasks: [{nftfarm.lb.ruleset: {content: "table inet {{ table }} {}"}}]
"""
CLUSTER_PACKAGES = ["bird2", "conntrackd", "keepalived", "openssl"]
# What a shell, nft, systemd or Jinja2 would act on, if a name ever reached one as code.
HOSTILE = "x\"; flush ruleset; #' $(touch /hostile) `touch /hostile` %h \\ } é"


@pytest.fixture(scope="module")
def stage():
    with staged("near2", "far1") as stage:
        yield stage


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree, as a clone would have it."""
    copy = tmp_path_factory.mktemp("source") / "nftfarm"
    shutil.copytree(CHECKOUT, copy, symlinks=True, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    return copy


def galaxy(core, project, *arguments):
    command = [*ansible("galaxy", core), "collection", *arguments]
    settings = [f"ANSIBLE_HOME={project}", f"ANSIBLE_COLLECTIONS_PATH={project}/collections", "LC_ALL=C.UTF-8"]
    run(["env", "--unset=ANSIBLE_CONFIG", f"--chdir={project}", *settings, *command])


def archive_of(source, project):
    galaxy(None, project, "build", source)
    return next(project.glob("nftfarm-lb-*.tar.gz"))


def git_url_of(source, project):
    git = ["git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Everything"]):
        run([*git, *arguments])
    return f"git+file://{source}"


def describe(stage, number):
    farms = {"web": farm(number, "dsr"), "api": farm(number + 1, "l3dr", "web", ports=443)}
    stage.describe({"balancers": ["lb1"], "web": ["near2"], "others": ["far1"]}, farms)


def assert_serves(stage, number):
    for offset, port in enumerate((80, 443)):
        for address in vips(number + offset):
            assert backends_of(stage.ask(address, port, count=3)) == {"near2"}


@pytest.mark.parametrize(
    ("core", "packaged", "number"), [(OLDEST, archive_of, 100), (NEWEST, git_url_of, 102)], ids=["oldest", "newest"]
)
def test_the_installed_collection_runs_its_playbooks_on_either_end_of_the_admitted_cores(
    stage, source, tmp_path, core, packaged, number
):
    (tmp_path / "ansible.cfg").touch()
    (tmp_path / "every.yml").write_text(EVERY_PLAYBOOK)
    (tmp_path / "upgrade.yml").write_text(f"- ansible.builtin.command: touch /deployed{number}")
    galaxy(core, tmp_path, "install", packaged(source, tmp_path))
    describe(stage, number)
    variables = f"lb_deploy_hosts=web lb_deploy_tasks={tmp_path}/upgrade.yml lb_verify_from=far1 table=t{number}"
    variables += " lb_deploy_allow_outage=true lb_deploy_gather_facts=false"
    result = stage.run("-e", variables, playbook="every.yml", project=tmp_path, core=core)
    assert_serves(stage, number)
    stage["near2"].run(f"test -e /deployed{number}")
    stage["far1"].run(f"nft list table inet t{number}")
    assert "DEPRECATION" not in result.output
    assert "does not support Ansible version" not in result.prose


def changed_by(result):
    return {host for host, count in result.changed.items() if count}


def test_tags_and_limits_choose_the_hosts_that_change_and_never_the_pool(stage):
    farms = {"web": farm(104, "dsr"), "proxied": farm(105, "snat", "others")}
    stage.describe({"balancers": ["lb1"], "web": ["near2"], "others": ["near2", "far1"]}, farms)
    assert changed_by(stage.run("--tags=backend")) == {"near2"}
    assert not stage.serves("10.0.0.104")
    assert changed_by(stage.run("--tags=balancer", "--limit=!far1")) == {"lb1"}
    for family in (4, 6):
        wait_until_served(stage, vip(104, family), 80, {"near2"})
        wait_until_served(stage, vip(105, family), 80, {"near2", "far1"})


def test_an_ordinary_user_forms_a_cluster_with_the_roles_one_host_at_a_time(tmp_path):
    (tmp_path / "own.yml").write_text(OWN_PLAYBOOK)
    usual = Description.load(INVENTORY.parent / "lab.yml").hosts
    balancers = {name: replace(usual[name], packages=CLUSTER_PACKAGES) for name in ("lb1", "lb2")}
    with staged("near2", **balancers) as stage:
        stage.describe({"balancers": list(balancers), "web": ["near2"]}, {"web": farm(104, "dsr")}, failover=True)
        stage.run("--user=admin", "--tags=lb", playbook=str(tmp_path / "own.yml"))
        # Only a balancer that hears a fit peer agrees to this.
        for leaving, staying in (("lb1", "lb2"), ("lb2", "lb1")):
            stage[staying].run("nftfarm resume")
            wait_for(lambda name=leaving: not stage[name].run("nftfarm standby", check=False).returncode, "a handover")
            wait_for(lambda name=staying: who_has(stage["neighbour"], "10.0.0.104") == {stage.mac(name)}, "one holder")
            wait_until_served(stage, "10.0.0.104", 80, {"near2"})
            wait_until_served(stage, "10.0.0.109", 8080, {"near2"})


def test_hostile_names_stay_text_in_a_run_and_at_boot(stage):
    named = stage.unmanaged("far1", name=f"{HOSTILE}\nflush ruleset")
    farms = {"web": farm(106, "dsr", HOSTILE), "drop": farm(107, "l3dr", HOSTILE, ports=443)}
    farms |= {"0.a-b": farm(108, "snat", HOSTILE, backends=[named])}
    stage.describe({"balancers": ["lb1"], HOSTILE: ["near2"]}, farms)
    for hosts in (stage.inventory.groups[group]["hosts"] for group in ("all", HOSTILE)):
        hosts[HOSTILE] = hosts.pop("near2")
    for host in ("lb1", "near2"):
        stage[host].run("nft add table inet witness")
    stage.run("--diff")
    for host in ("lb1", "near2"):
        assert "witness" in {table["name"] for table in stage.objects(host, "table")}
    stage.lab.reboot("lb1", "near2")
    for number, port, backends in ((106, 80, {"near2"}), (107, 443, {"near2"}), (108, 80, {"near2", "far1"})):
        for address in vips(number):
            wait_until_served(stage, address, port, backends)
    assert [stage[host].run("find /hostile", check=False).stdout for host in ("lb1", "near2")] == ["", ""]
