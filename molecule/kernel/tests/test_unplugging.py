"""A bond loses a card. This sorts last, since a card that comes back can mislead the switch for a moment."""

from contextlib import ExitStack

from kernel_cases import CASES


def test_connections_outlive_the_active_card_of_each_bond(lab, client):
    active = "cat /sys/class/net/bond*/bonding/active_slave"
    with ExitStack() as stack:
        pools = [stack.enter_context(client.hold(8, farm.vips[family], farm.ports[0])) for farm, family in CASES]
        flows = [flow for pool in pools for flow in pool]
        before = [flow.ask().backend for flow in flows]
        cards = lab["lb1"].run(active).stdout.split()

        lab["lb1"].run("; ".join(f"ip link set {card} down" for card in cards))
        stack.callback(lab["lb1"].run, "; ".join(f"ip link set {card} up" for card in cards))

        assert [flow.ask().backend for flow in flows] == before
        assert len(set(lab["lb1"].run(active).stdout.split()) - set(cards)) == 2
        assert {flow.download(100_000) for flow in flows[::8]} == {100_000}
