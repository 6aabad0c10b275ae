"""IPVS, set up by keepalived and by ipvsadm, and the converted inventories send traffic to the same places."""

import pytest
from moving import SAMPLES, Service, addresses_held, check, first_answer, move_in, observe, old_balancer

from ansible_collections.nftfarm.lb.plugins.plugin_utils.migrate.conversion import FARMS, convert
from lab import System
from lab.process import wait_for

BOTH = {"back1:80": 1, "back2:80": 1}
DNS = {"back1:53": 1, "back2:53": 1}
ON_8080 = {"back1:8080": 1, "back2:8080": 1}
KEEPALIVED = {
    "weights, a weight of 0 and a failing check": Service("10.0.0.100", 80, {"back1:8080": 3, "back1:8081": 1}),
    "IPv6, and rr without weights": Service("fd00::100", 80, BOTH),
    "no protocol means UDP": Service("10.0.0.100", 53, DNS, "udp"),
    "and not TCP": Service("10.0.0.100", 53, {}),
    "a group's range, with fo": Service("10.0.0.101", 80, {"back2:8082": 1}),
    "a group's further port": Service("10.0.0.102", 443, {"back2:8082": 1}),
    "a port of the group's other VIP": Service("10.0.0.101", 443, {}),
    "a sorry server": Service("10.0.0.100", 443, {"back3:8089": 1}),
    "persistence": Service("10.0.0.100", 8080, ON_8080, sticks=True),
    "persistence of a neighbour": Service("10.0.0.100", 8080, ON_8080, sticks=True, client="stranger"),
    "direct routing, with a script": Service("10.0.0.103", 80, {"near1:80": 3, "near2:80": 1}),
}
IPVSADM = {
    "ports by name, and weights": Service("10.0.0.110", 80, {"back1:8080": 2, "back1:8081": 1, "back2:80": 1}),
    "wlc by default": Service("10.0.0.110", 443, {"back1:443": 3, "back2:443": 1}, stays_open=True),
    "every other port": Service("10.0.0.110", 8085, {"back2:8085": 1, "back3:8085": 1}, sticks=True),
    "UDP, and rr without weights": Service("10.0.0.110", 53, DNS, "udp"),
    "IPv6, hashed by client": Service("fd00::110", 443, ON_8080, sticks=True),
    "direct routing by default, and a deleted server": Service("10.0.0.111", 80, {"near1:80": 1, "near2:80": 1}),
}


@pytest.fixture(scope="class")
def lab(request):
    with old_balancer(System.VM, ["ipvsadm", "keepalived"], request.cls.direct_vip) as lab:
        lab["lb1"].run("modprobe ip_vs")
        yield lab


def is_empty(balancer):
    return balancer.run("ipvsadm-save -n").stdout == ""


class TestKeepalived:
    direct_vip = "10.0.0.103"

    @pytest.fixture(scope="class")
    @classmethod
    def seen(cls, lab, tmp_path_factory):
        balancer = lab["lb1"]
        for name in ("back1", "back2", "back3"):
            lab[name].run("ip route replace default via 10.0.1.200 && ip -6 route replace default via fd00:1::200")
        for name in ("keepalived.conf", "conf.d/more.conf"):
            balancer.run(f"install -D -m 644 /dev/stdin /etc/keepalived/{name}", stdin=(SAMPLES / name).read_text())
        balancer.run("systemctl start keepalived")
        passing = ["10.0.1.11:8080 -m -w 3", "10.0.1.11:8081 -m -w 1", "10.0.0.21:80 -g", "10.0.0.22:80 -g"]
        wait_for(lambda: all(map(balancer.run("ipvsadm-save -n").stdout.__contains__, passing)), "the checks", 120)
        wait_for(lambda: first_answer(lab, KEEPALIVED["IPv6, and rr without weights"], 1), "the VIPs", 120)
        before = observe(lab, KEEPALIVED, 2000)
        balancer.run("systemctl stop keepalived")
        assert is_empty(balancer)
        move_in(lab, SAMPLES / "keepalived.conf", tmp_path_factory.mktemp("inventory"))
        return {"keepalived": before, "converted": observe(lab, KEEPALIVED, 12000)}

    @pytest.mark.parametrize("software", ["keepalived", "converted"])
    @pytest.mark.parametrize("name", KEEPALIVED)
    def test_traffic_goes_to_the_same_backends(self, lab, seen, name, software):
        check(lab, KEEPALIVED[name], seen[software][name])

    @pytest.mark.parametrize("software", ["keepalived", "converted"])
    def test_clients_of_one_prefix_share_a_backend(self, seen, software):
        answers = seen[software]["persistence"] + seen[software]["persistence of a neighbour"]
        assert len({answer.backend for answer in answers}) == 1


class TestIpvsadm:
    direct_vip = "10.0.0.111"

    @pytest.fixture(scope="class")
    @classmethod
    def saved(cls, lab, tmp_path_factory):
        lab["lb1"].run("ipvsadm-restore", stdin=(SAMPLES / "ipvsadm.rules").read_text())
        path = tmp_path_factory.mktemp("saved") / "rules"
        path.write_text(lab["lb1"].run("ipvsadm-save -n").stdout)
        return path

    @pytest.fixture(scope="class")
    @classmethod
    def seen(cls, lab, saved, tmp_path_factory):
        with addresses_held(lab["lb1"], eth0={service.vip for service in IPVSADM.values()}):
            before = observe(lab, IPVSADM, 2000)
            lab["lb1"].run("ipvsadm --clear")
        assert is_empty(lab["lb1"])
        move_in(lab, saved, tmp_path_factory.mktemp("inventory"))
        return {"ipvsadm": before, "converted": observe(lab, IPVSADM, 12000)}

    def test_commands_as_typed_give_the_farms_that_their_saved_result_gives(self, saved):
        def lines(path):
            return sorted(line for line in convert(path).files[FARMS].splitlines() if not line.startswith("#"))

        assert lines(saved) == lines(SAMPLES / "ipvsadm.rules")

    @pytest.mark.parametrize("software", ["ipvsadm", "converted"])
    @pytest.mark.parametrize("name", IPVSADM)
    def test_traffic_goes_to_the_same_backends(self, lab, seen, name, software):
        check(lab, IPVSADM[name], seen[software][name])
