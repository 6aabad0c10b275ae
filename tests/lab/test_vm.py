"""A virtual machine is a host like any other."""

import pytest
from leftovers import traces_of

from lab import Description, Host, Lab, LabError, System
from lab.client import Client

HOSTS = {
    "client": Host({"lan": 10}),
    "vm": Host({"lan": 11}, System.VM, {"default": "client"}, sysctls={"net.ipv4.conf.all.rp_filter": 2}, serves=True),
}


@pytest.fixture(scope="module")
def lab():
    with Lab.temporary("selftest", Description({"lan": ["10.0.0.0/24", "fd00::/64"]}, HOSTS)) as lab:
        yield lab
    assert traces_of(lab.name) == []


@pytest.fixture
def client(lab):
    return Client(lab["client"], timeout=15)


def test_a_command_gets_its_words_and_input_and_gives_its_output_and_status(lab):
    result = lab["vm"].run("cat; echo '$a  \"b\"' >&2\nexit 7", stdin="in", check=False)
    assert (result.stdout, result.stderr, result.returncode) == ("in", '$a  "b"\n', 7)


def test_a_wrong_checksum_does_not_pass(lab, client):
    rules = "table ip damage { chain out { type filter hook output priority 0; udp dport 81 @th,16,16 set 80; }; }"
    client.node.run("nft -f -", stdin=rules)
    with client.connect(lab["vm"].address(), 81, "udp") as flow:
        flow.socket.send(b"x" * 8)
    # The server reads in order, so it has met the damaged datagram by now.
    client.ask(lab["vm"].address(), 80, "udp")
    assert lab["vm"].run("nstat -as UdpInCsumErrors").stdout.split()[-2] == "1"


def test_a_host_without_a_network_takes_commands(lab):
    lab["vm"].run("ip link set eth0 down")
    assert lab["vm"].run("ip route; sysctl -n net.ipv4.conf.all.rp_filter").stdout == "2\n"


def test_only_a_virtual_machine_stands_on_a_vlan():
    with pytest.raises(LabError, match="need system: vm"):
        Host({"lan": 12}, System.EQUIPPED, vlans={"lan": 20})
