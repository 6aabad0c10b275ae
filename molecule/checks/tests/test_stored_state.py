"""Every later release must open the files of format 1. Those in format1/ were taken from hosts that ran them.

There, web1 is drained, `stored` has found web2 down and needs 100 passes to change its mind, and an outside monitor
has reported only web2 up in `reported`.
"""

import json
import time
from pathlib import Path

import pytest

from lab.process import wait_for
from stage import backends_of, farm, staged, vip, vips

FORMAT_1 = Path(__file__).with_name("format1")
PLACES = {
    ("lb1", "balancer.json"): "/etc/nftfarm",
    ("lb1", "state.json"): "/var/lib/nftfarm",
    ("lb1", "health.json"): "/var/lib/nftfarm",
    ("lb1", "ledger.json"): "/var/lib/nftfarm",
    ("lb1", "totals.json"): "/run/nftfarm",
    ("lb1", "devices.json"): "/run/nftfarm",
    ("web1", "backend.json"): "/etc/nftfarm",
}


def describe(stage):
    pool = [stage.unmanaged(name) for name in ("web1", "web2", "aside")]
    farms = {
        "stored": farm(100, "snat", backends=pool, check={"rise": 100}),
        "reported": farm(101, "snat", backends=pool, check="external"),
        "direct": farm(102, "l3dr", "web", ports=443),
    }
    stage.describe({"balancers": ["lb1"], "web": ["web1"]}, farms)


def assert_as_stored(stage):
    for family in (4, 6):
        wait_for(lambda family=family: stage.serves(vip(102, family), 443), "the backend to boot", timeout=20)
        assert backends_of(stage.ask(vip(100, family))) == {"aside"}
        assert backends_of(stage.ask(vip(101, family))) == {"web2"}


@pytest.fixture(scope="module")
def stage():
    with staged("web1", "web2") as stage:
        # Any farm will do to install the program.
        stage.describe({"balancers": ["lb1"], "web": ["web1"]}, {"other": farm(110, "l3dr", "web")})
        stage.run()
        stage["lb1"].run("systemctl stop nftfarm-agent")
        for host in ("lb1", "web1"):
            stage[host].run("rm /etc/nftfarm/* /var/lib/nftfarm/*")
        yield stage


def put(stage, places):
    for host, name in places:
        stage[host].run(f"cat > {PLACES[host, name]}/{name}", stdin=(FORMAT_1 / name).read_text())


def test_hosts_boot_from_the_files_and_a_run_takes_them_over(stage):
    put(stage, PLACES)
    stage.lab.reboot("lb1", "web1")
    assert_as_stored(stage)
    # These do not outlive a boot, but do outlive an upgrade.
    put(stage, [place for place, directory in PLACES.items() if directory == "/run/nftfarm"])
    (stored,) = json.loads(stage["lb1"].run("nftfarm status stored --json").stdout)["farms"]
    assert all(backend["connections_total"] for backend in stored["backends"] if backend["name"] == "web1")

    describe(stage)
    stage.run()
    assert_as_stored(stage)
    assert not any(map(stage.serves, vips(110)))


def test_a_file_of_a_later_format_is_refused_and_kept(stage):
    later = '{"format": 2}'
    stage["lb1"].run("cat > /run/nftfarm/state.json", stdin=later)
    refusal = stage["lb1"].run("nftfarm enable stored web1", check=False)
    assert "has format 2, from a later release" in refusal.stderr
    time.sleep(1.5)  # the agent must not take it for damaged
    assert stage["lb1"].run("cat /run/nftfarm/state.json").stdout == later
    assert_as_stored(stage)
