"""A balancer's interface that is missing at boot, appears, goes and comes again."""

import pytest

from lab.process import wait_for
from stage import backends_of, farm, staged, vip, vips

SIDE_VIPS = ["10.0.4.100", "fd00:4::100"]
# The lab plugs every cable in before the boot.
UNPLUG = """[Unit]
Before=network.target
[Service]
Type=oneshot
ExecStart=ip link delete eth2
[Install]
WantedBy=multi-user.target
"""


@pytest.fixture(scope="module")
def stage():
    with staged("web1") as stage:
        aside = {"backends": [stage.unmanaged("aside")]}
        stage["aside"].run("echo 1 > /proc/sys/net/ipv4/conf/all/arp_ignore")
        for address in vips(101):
            stage["aside"].run(f"ip address add {address} dev lo")
        farms = {
            "steady": farm(100, "dsr", "web"),
            "backend_there": farm(101, "dsr", **aside),
            "vip_there": farm(0, "l3dr", "web", vips=SIDE_VIPS),
            "translated": farm(102, "snat", **aside),
        }
        stage.describe({"balancers": ["lb1"], "web": ["web1"]}, farms)
        stage.run()
        stage["lb1"].run("cat > /etc/systemd/system/unplug.service; systemctl enable unplug", stdin=UNPLUG)
        stage.lab.reboot("lb1")
        yield stage


def plug_in(stage):
    balancer = stage["lb1"]
    leg = balancer.interfaces[2]
    stage.lab.controller.ip(
        [
            f"link add {leg.port} type veth peer name {leg.name} address {leg.mac} netns {balancer.namespace.name}",
            f"link set {leg.port} master br-side up",
        ]
    )
    balancer.run(f"ethtool --offload {leg.name} tx off rx off; ip link set {leg.name} up")
    for address in leg.addresses:
        balancer.run(f"ip address add {address} dev {leg.name} {'nodad' * (address.version == 6)}")


def assert_its_farms_start(stage):
    expected = dict.fromkeys(vips(101, 102), "aside") | dict.fromkeys(SIDE_VIPS, "web1")
    for address, backend in expected.items():
        wait_for(lambda address=address: stage.serves(address), f"{address} to be served", timeout=20)
        assert backends_of(stage.ask(address, count=5)) == {backend}


def test_other_farms_work_at_once_and_its_own_start_each_time_that_it_appears(stage):
    assert stage["lb1"].run("ip link show eth2", check=False).returncode
    for address in vips(100):
        assert backends_of(stage.ask(address)) == {"web1"}
    with stage.client.load(vip(100, 4), 80) as load, stage.client.connect(vip(100, 6), 80) as held:
        plug_in(stage)
        assert_its_farms_start(stage)
        stage["lb1"].run("ip link delete eth2")
        assert not stage.serves(SIDE_VIPS[0])
        plug_in(stage)
        assert_its_farms_start(stage)
        assert held.ask().backend == "web1"
    assert (load.failures, backends_of(load.answers)) == ([], {"web1"})
