"""What a real network does besides carrying plain packets from far away."""

import socket
from contextlib import contextmanager, suppress

import pytest

from farms import FARMS, cases
from lab.client import Client
from stage import both_families

BACKENDS = sorted({name for farm in FARMS.values() for name in farm.backends})
LARGE = "x" * 4000
IP_MTU_DISCOVER, IP_PMTUDISC_DONT = 10, 0


@contextmanager
def mtu(lab, size, *links):
    def resize(size):
        for host, device in links:
            lab[host].run(f"ip link set {device} mtu {size}")

    resize(size)
    try:
        yield
    finally:
        resize(1500)
        forget_path_mtus(lab, "client", *BACKENDS)


def forget_path_mtus(lab, *hosts):
    for host in hosts:
        lab[host].run("ip -4 route flush cache; ip -6 route flush cache")


def ask_until_answered(flow, text):
    """The first datagram that is too big only teaches its sender the path."""
    flow.socket.settimeout(0.3)
    for _ in range(10):
        with suppress(OSError):
            return flow.ask(text)
    return flow.ask(text)


@cases("tcp", "udp")
@pytest.mark.parametrize("who", ["backend", "neighbour", "balancer"])
def test_a_host_beside_the_farm_can_use_its_vip(lab, who, farm, family, protocol):
    backend = min(farm.backends)
    source = {"backend": backend, "neighbour": "inner" if backend == "back1" else "neighbour", "balancer": farm.holder}[
        who
    ]
    answers = Client(lab[source]).ask_from(range(20100, 20160), farm.vips[family], farm.ports[0], protocol)
    holds_the_vip = who == "backend" and farm.topology in ("dsr", "tunnel")
    assert {answer.backend for answer in answers} == ({backend} if holds_the_vip else farm.backends)


@cases("tcp")
def test_the_balancer_moves_large_bodies_both_ways_through_its_own_vip(lab, farm, family, protocol):
    with Client(lab[farm.holder]).connect(farm.vips[family], farm.ports[0]) as flow:
        assert flow.ask(LARGE * 50).echo == LARGE * 50


@cases("udp")
@pytest.mark.parametrize("source", ["client", "balancer"])
def test_fragmented_datagrams_return_whole_from_the_vip(lab, source, farm, family, protocol):
    client = Client(lab[farm.holder if source == "balancer" else source])
    for port in range(20200, 20212):
        with client.connect(farm.vips[family], farm.ports[0], "udp", source_port=port) as flow:
            # No router may split an IPv6 fragment that is too big for the tunnel.
            must_learn = (farm.topology, family, source) == ("tunnel", 6, "client")
            small, large = flow.ask(), ask_until_answered(flow, LARGE) if must_learn else flow.ask(LARGE)
        assert (large.echo, large.backend) == (LARGE, small.backend)


class TestBehindANarrowHop:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def narrow(lab):
        """Only the router's end is narrow, so the client offers full segments."""
        with mtu(lab, 1280, ("router", "eth1")):
            yield

    @cases("tcp")
    def test_a_download_completes(self, lab, client, farm, family, protocol):
        forget_path_mtus(lab, *farm.backends)
        for port in range(20300, 20306):
            with client.connect(farm.vips[family], farm.ports[0], source_port=port) as flow:
                assert flow.download(1_000_000) == 1_000_000

    @cases("udp")
    def test_a_fragmented_answer_arrives(self, lab, client, farm, family, protocol):
        forget_path_mtus(lab, *farm.backends)
        # An answer spells each of these with six bytes.
        text = "\1" * 600
        with client.connect(farm.vips[family], farm.ports[0], "udp") as flow:
            assert ask_until_answered(flow, text).echo == text


@cases("tcp", "udp")
def test_an_extension_header_does_not_change_the_backend(client, farm, family, protocol):
    for port in range(20400, 20410):
        with client.connect(farm.vips[family], farm.ports[0], protocol, source_port=port) as flow:
            plain = flow.ask()
            if family == 6:
                flow.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_DSTOPTS, bytes([0, 0, 1, 4, 0, 0, 0, 0]))
            else:
                flow.socket.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, bytes([1, 1, 1, 0]))
            assert flow.ask().backend == plain.backend


@both_families
@pytest.mark.parametrize("name", ["dsr", "l3dr", "tunnel", "snat", "stateless_nat"])
def test_a_backends_refusal_reaches_the_client(client, name, family):
    with pytest.raises(ConnectionRefusedError):
        client.ask(FARMS[name].vips[family], 30002, "udp")
