"""The collection as others use it: installed elsewhere, from their own playbook, and with their own names."""

import shutil
import sys
from pathlib import Path

import pytest
from booting import wait_until_served

from lab.process import run
from lab.site import CHECKOUT
from stage import backends_of, farm, staged, vips

OWN_PLAYBOOK = """
- hosts: web
  become: true
  roles: [nftfarm.lb.backend]
- hosts: balancers
  become: true
  roles: [nftfarm.lb.balancer]
"""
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


def galaxy(project, *arguments):
    command = [Path(sys.executable).with_name("ansible-galaxy"), "collection", *arguments]
    settings = [f"ANSIBLE_HOME={project}", f"ANSIBLE_COLLECTIONS_PATH={project}/collections", "LC_ALL=C.UTF-8"]
    run(["env", "--unset=ANSIBLE_CONFIG", f"--chdir={project}", *settings, *command])


def archive_of(source, project):
    galaxy(project, "build", source)
    return next(project.glob("nftfarm-lb-*.tar.gz"))


def git_url_of(source, project):
    git = ["git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Everything"]):
        run([*git, *arguments])
    return f"git+file://{source}"


def describe(stage, number):
    farms = {"web": farm(number, "dsr"), "api": farm(number + 1, "l3dr", "web", ports=443)}
    stage.describe({"balancers": ["lb1"], "web": ["near2"]}, farms)


def assert_serves(stage, number):
    for offset, port in enumerate((80, 443)):
        for address in vips(number + offset):
            assert backends_of(stage.ask(address, port, count=3)) == {"near2"}


@pytest.mark.parametrize(("packaged", "number"), [(archive_of, 100), (git_url_of, 102)], ids=["archive", "git"])
def test_the_installed_collection_runs_its_playbook(stage, source, tmp_path, packaged, number):
    (tmp_path / "ansible.cfg").touch()
    galaxy(tmp_path, "install", packaged(source, tmp_path))
    describe(stage, number)
    stage.run(playbook="nftfarm.lb.site", project=tmp_path)
    assert_serves(stage, number)


def test_the_roles_work_from_a_playbook_of_ones_own(stage, tmp_path):
    (tmp_path / "own.yml").write_text(OWN_PLAYBOOK)
    describe(stage, 104)
    stage.run(playbook=str(tmp_path / "own.yml"))
    assert_serves(stage, 104)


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
