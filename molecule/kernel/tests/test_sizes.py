"""Fragments and path MTU, also through IPIP tunnels and offloaded flows."""

import pytest
from kernel_cases import CASES, OFFLOADED, each_of
from narrow import LARGE, ask_until_answered, forget_path_mtus, mtu

each_case = each_of(CASES + OFFLOADED)


@each_case
def test_a_large_upload_arrives(client, farm, family):
    with client.connect(farm.vips[family], farm.ports[0]) as flow:
        assert flow.ask(LARGE * 25).echo == LARGE * 25


@each_case
def test_fragmented_datagrams_return_whole_from_their_flows_backend(client, farm, family):
    for port in range(20200, 20204):
        with client.connect(farm.vips[family], farm.ports[0], "udp", source_port=port) as flow:
            # No router may split an IPv6 fragment that is too big for the tunnel.
            must_learn = (farm.topology, family) == ("tunnel", 6)
            small, large = flow.ask(), ask_until_answered(flow, LARGE) if must_learn else flow.ask(LARGE)
        assert (large.echo, large.backend) == (LARGE, small.backend)


@each_of(CASES)
def test_no_full_datagram_is_lost_on_cards_without_gro(client, farm, family):
    """prepare.yml turns it off. Nothing then moves the IP header of a large packet into its first buffer."""
    with client.connect(farm.vips[family], farm.ports[0], "udp") as flow:
        assert {flow.ask("x" * 1320).echo for _ in range(20)} == {"x" * 1320}


@pytest.fixture
def narrow(lab):
    forget_path_mtus(lab, "web1", "web2")
    with mtu(lab, 1280, ("router", "eth1")):
        yield


@each_case
def test_a_download_completes_across_a_narrow_hop(client, narrow, farm, family):
    for port in range(20300, 20304):
        with client.connect(farm.vips[family], farm.ports[0], source_port=port) as flow:
            assert flow.download(50_000) == 50_000
