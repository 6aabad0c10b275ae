"""Allow and deny lists, and what is logged and counted of them."""

import socket
import struct
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
from featured import FARMS, SILENCE, ask, each, explain, heard, knock, metric, newcomer, services, source

from lab.process import wait_for

# Inline, the ends of a prefix and of a range in the file, beyond the allow list, and by the whole balancer.
KEPT_OUT = (20, 32, 33, 50, 59, 128, 66)
LET_IN = (21, 31, 40, 49, 60, 127)


@contextmanager
def logged(node, group):
    """Gives a function that tells the prefixes of what nflog has delivered so far."""
    prefixes = []

    def read():
        with suppress(BlockingIOError):
            while True:
                # After the headers of netlink, nfnetlink, the packet's own attribute and that of the prefix.
                prefixes.append(link.recv(65536)[32:].partition(b"\0")[0].decode())
        return prefixes

    with node.namespace.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12) as link:
        bind, one_at_a_time = struct.pack("=HHB3x", 5, 1, 1), struct.pack("=HH", 8, 5) + struct.pack("!I", 1)
        link.send(struct.pack("=IHHII", 36, 0x401, 5, 0, 0) + struct.pack("!BBH", 0, 0, group) + bind + one_at_a_time)
        assert link.recv(4096)[16:20] == bytes(4)
        link.setblocking(False)
        yield read


def test_only_clients_that_are_allowed_and_not_denied_hear_anything(lab, outside):
    cases = [(farm, family, protocol) for farm, family in services("gated") for protocol in ("tcp", "udp")]
    before = metric(lab, "refused_packets_total")
    with ExitStack() as stack:
        knocks = {
            (farm.name, family, protocol, number): stack.enter_context(
                knock(outside, source(family, number), farm, protocol)
            )
            for farm, family, protocol in cases
            for number in KEPT_OUT
        }
        for farm, family, protocol in cases:
            for number in LET_IN:
                assert ask(outside, source(family, number), farm, protocol).echo == "hello"
        time.sleep(SILENCE)
        assert [case for case, sock in knocks.items() if heard(sock)] == []
    grown = {key: count - before[key] for key, count in metric(lab, "refused_packets_total").items()}
    # TCP repeats its SYN.
    for farm, family in services("gated"):
        assert grown[farm.name, f"IPv{family}", "denied"] >= 2 * (len(KEPT_OUT) - 1)
    assert min(grown["IPv4", "denied"], grown["IPv6", "denied"]) >= len(cases) / 2


@pytest.mark.parametrize("family", [4, 6])
def test_the_balancers_list_covers_every_farm_and_nothing_else(lab, outside, family):
    denied = source(family, 66)
    with ExitStack() as stack:
        knocks = [stack.enter_context(knock(outside, denied, f)) for f, v in services("marked") if v == family]
        vip, own = FARMS["gated_snat"].vips[family], lab["lb1"].address(family)
        with stack.enter_context(knock(outside, denied, FARMS["gated_snat"])), outside.namespace.entered():
            socket.create_connection((own, 22), 5, (denied, 0)).close()
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection((vip, 82), 5, (denied, 0))
        time.sleep(SILENCE)
        assert not any(map(heard, knocks))


@pytest.mark.parametrize("family", [4, 6])
def test_explain_names_the_list_that_keeps_a_client_out(lab, outside, family):
    farm = FARMS["gated_dsr"]
    for number, whose in ((59, "farm's"), (128, "farm's"), (66, "balancer's")):
        said = explain(lab, source(family, number), farm)
        assert said["backend"] is None
        assert f"denied by the {whose}" in said["reasons"][0]
    allowed = source(family, 60)
    said = explain(lab, f"[{allowed}]:20999" if family == 6 else f"{allowed}:20999", farm)
    assert said["backend"] == ask(outside, allowed, farm, source_port=20999).backend


@each("gated")
def test_new_and_denied_flows_are_logged_under_the_prefix_as_typed(lab, outside, farm, family):
    with logged(lab["lb1"], 5) as read:
        knock(outside, source(family, 20), farm, "udp").close()
        for protocol in ("tcp", "udp"):
            ask(outside, newcomer(family), farm, protocol)
        wait_for(lambda: len(read()) >= 3, "the log")
        assert sorted(read()) == [f"gate %s; #1 {{a}} {event} " for event in ("denied", "new", "new")]


@each("counted", topologies=["snat"])
def test_the_log_keeps_to_its_rate(lab, outside, farm, family):
    with logged(lab["lb1"], 6) as read:
        start = time.monotonic()
        for number in range(200, 240):
            ask(outside, source(family, number), farm, "udp")
        assert set(read()) == {f"nftfarm {farm.name} new "}
        assert len(read()) <= 2 + 2 * (time.monotonic() - start)
