"""The module, through ansible-playbook."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

COLLECTIONS = Path(__file__).parents[2] / "collections"
RULESET = "flush ruleset\ntable inet t {\n chain c {\n  type filter hook input priority 0\n  udp dport 7 drop\n }\n}\n"


@pytest.fixture
def play(tmp_path):
    """Run one task for each set of options, and return their results and the output.

    Ansible's interpreter is this virtualenv's, which lacks the binding, so the module must respawn.
    """

    def run(*tasks, flags=(), wrapper=()):
        steps = [
            {"nftfarm.lb.ruleset": options, "register": f"result{number}", "ignore_errors": True}
            for number, options in enumerate(tasks)
        ]
        results = "{{ [" + ", ".join(step["register"] for step in steps) + "] | to_json }}"
        save = {"copy": {"content": results, "dest": str(tmp_path / "results")}, "check_mode": False, "diff": False}
        (tmp_path / "play.yml").write_text(
            json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": [*steps, save]}])
        )
        done = subprocess.run(
            [*wrapper, sys.executable, "-m", "ansible", "playbook", *flags, "play.yml"],
            cwd=tmp_path,
            env=os.environ | {"ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS), "ANSIBLE_NOCOLOR": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads((tmp_path / "results").read_text()), done.stdout + done.stderr

    return run


def test_a_ruleset_is_applied_once_and_its_boot_file_spares_other_tables(host, play, tmp_path):
    host.nft("table ip docker")
    boot = tmp_path / "boot.nft"
    options = {"content": RULESET, "boot_file": str(boot)}
    results, _ = play(options, options)
    assert [(result["changed"], result["changed_tables"]) for result in results] == [(True, ["inet t"]), (False, [])]
    assert not host.delivers(7)
    assert boot.stat().st_mode & 0o777 == 0o600
    loaded = host.contents()
    host.nft("add chain inet t stray")
    host.nft(boot.read_text())
    assert host.contents() == loaded
    assert ("ip", "docker") in host.kernel.tables()


def test_absent_removes_the_owned_tables_and_the_boot_file(host, play, tmp_path):
    host.nft(RULESET + "table ip docker\ntable ip old")
    boot = tmp_path / "boot.nft"
    boot.touch()
    options = {"content": RULESET, "state": "absent", "boot_file": str(boot)}
    results, _ = play(options, options, {"tables": ["ip old"], "state": "absent"})
    assert [result["changed"] for result in results] == [True, False, True]
    assert host.kernel.tables() == {("ip", "docker")}
    assert not boot.exists()


def test_json_and_a_file_with_includes_are_the_same_ruleset_as_text(host, play, tmp_path):
    host.nft(RULESET)
    folder = tmp_path / "etc"
    folder.mkdir()
    (folder / "ports.nft").write_text("define port = 7\n")
    (folder / "main.nft").write_text('include "ports.nft"\n' + RULESET.replace("7", "$port"))
    (folder / "main.json").write_text(json.dumps(host.json()))
    sources = [{"src": str(folder / name)} for name in ("main.nft", "main.json")] + [{"content": host.json()}]
    results, _ = play(*sources)
    assert [(result["failed"], result["changed"]) for result in results] == [(False, False)] * 3


def test_a_lost_or_edited_boot_file_is_a_change_that_keeps_its_mode(host, play, tmp_path):
    host.nft(RULESET)
    boot = tmp_path / "boot.nft"
    boot.write_text("edited")
    boot.chmod(0o755)
    (result,), _ = play({"content": RULESET, "boot_file": str(boot)})
    assert (result["changed"], result["changed_tables"]) == (True, [])
    assert "udp dport 7 drop" in boot.read_text()
    assert boot.stat().st_mode & 0o777 == 0o755


def test_check_mode_shows_the_diff_and_changes_nothing(host, play, tmp_path):
    host.nft(RULESET)
    before = host.generation()
    options = {"content": RULESET.replace("7", "8"), "boot_file": str(tmp_path / "not yet" / "boot.nft")}
    (result,), output = play(options, flags=["--check", "--diff"])
    assert result["changed"]
    assert "\n-\t\tudp dport 7 drop\n+\t\tudp dport 8 drop\n" in output
    assert host.generation() == before
    assert not (tmp_path / "not yet").exists()


def test_a_refused_task_leaves_the_kernel_and_the_boot_file(host, play, tmp_path):
    host.nft(RULESET + "table inet t { map m { type mark : verdict; elements = { 1 : goto x }; }; chain x { }; }")
    boot = tmp_path / "boot" / "boot.nft"
    boot.parent.mkdir()
    boot.write_text("as it was")
    before = host.listing()
    chain_in_use = RULESET + "add map inet t m { type mark : verdict; }"
    refusals = {
        "udp dport seven drop": {"content": RULESET.replace("7", "seven")},
        "delete chain inet t x": {"content": chain_in_use, "unmanaged_sets": ["m"]},
        "cannot write boot_file": {"content": RULESET, "boot_file": str(tmp_path / "no" / "folder")},
        "cannot read src": {"src": str(tmp_path / "missing")},
        "would overwrite src": {"src": str(boot)},
        "not a family and a name": {"content": RULESET, "tables": ["filter"]},
        "content or src": {"content": None, "tables": ["inet t"]},
    }
    results, _ = play(*({"boot_file": str(boot)} | options for options in refusals.values()))
    for message, result in zip(refusals, results, strict=True):
        assert result["failed"]
        assert message in result["msg"]
    assert host.listing() == before
    assert [file.read_text() for file in boot.parent.iterdir()] == ["as it was"]


def test_a_host_without_the_binding_passes_check_mode_and_is_told_what_to_install(host, play):
    # In a mount namespace of its own, an empty folder takes the place of the distribution's packages.
    packages = Path(sys.modules["nftables"].__file__).parents[1]
    fresh = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {packages} && exec "$@"', "sh"]
    (result,), output = play({"content": RULESET}, flags=["--check", "--diff"], wrapper=fresh)
    assert result["changed"]
    assert "neither validated nor compared" in output
    assert "+  udp dport 7 drop" in output
    (result,), _ = play({"content": RULESET}, wrapper=fresh)
    assert "install python3-nftables" in result["msg"]
    assert host.kernel.tables() == set()
