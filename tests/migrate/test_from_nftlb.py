"""Debian's nftlb and the inventory converted from its file send traffic to the same places."""

import pytest
from moving import SAMPLES, Service, addresses_held, check, move_in, observe, old_balancer

from lab import System

SAMPLE = SAMPLES / "nftlb.json"
VIP, DIRECT, SOURCE = "10.0.0.120", "10.0.0.121", "10.0.1.201"
SHOP = {"back1:8080": 3, "back1:8081": 1}
SERVICES = {
    "weights, and two backends on one address": Service(VIP, 80, SHOP, source="10.0.1.1"),
    "a range of ports": Service(VIP, 30001, SHOP, source="10.0.1.1"),
    "a port beside the range": Service(VIP, 30050, {}),
    "a standby for one backend, and a lone whitelist": Service(VIP, 443, {"back1:443": 1, "back3:443": 1}),
    "a named address, hashed by client": Service(VIP, 53, {"back1:53": 1, "back2:53": 1}, "udp", sticks=True),
    "another protocol": Service(VIP, 53, {}),
    "a static session": Service(VIP, 8080, {"back2:8080": 1}),
    "a source address": Service(VIP, 8081, {"back1:8081": 1}, source=SOURCE),
    "a blacklist": Service(VIP, 8081, {}, client="stranger"),
    "a farm that is down": Service(VIP, 8082, {}),
    "IPv6, with backends that are out": Service("fd00::120", 80, {"back1:80": 1, "back2:80": 1}),
    "every port": Service("10.0.0.122", 8085, {"back3:8085": 1}),
    "every port, but only of TCP": Service("10.0.0.122", 8085, {}, "udp"),
    "all protocols": Service("10.0.0.123", 8085, {"back3:8085": 1}, "udp"),
    "all protocols, but only those with ports": Service("10.0.0.123", 0, {}, "other"),
    "direct return": Service(DIRECT, 80, {"near1:80": 3, "near2:80": 1}),
}


@pytest.fixture(scope="module")
def lab():
    with old_balancer(System.EQUIPPED, ["nftlb"], DIRECT) as lab:
        yield lab


@pytest.fixture(scope="module")
def seen(lab, tmp_path_factory):
    balancer = lab["lb1"]
    balancer.run("systemctl disable --now nftlb && cat >/etc/nftlb.json", stdin=SAMPLE.read_text())
    with addresses_held(balancer, eth0={service.vip for service in SERVICES.values()}, eth1=[SOURCE]):
        balancer.run("nftlb --exit --log 0 --config /etc/nftlb.json")
        before = observe(lab, SERVICES, 2000)
        balancer.run("for family in ip ip6 netdev; do nft delete table $family nftlb; done")
    assert balancer.run("nft list tables").stdout == ""
    move_in(lab, SAMPLE, tmp_path_factory.mktemp("inventory"))
    return {"nftlb": before, "converted": observe(lab, SERVICES, 12000)}


@pytest.mark.parametrize("software", ["nftlb", "converted"])
@pytest.mark.parametrize("name", SERVICES)
def test_traffic_goes_to_the_same_backends(lab, seen, name, software):
    check(lab, SERVICES[name], seen[software][name])
