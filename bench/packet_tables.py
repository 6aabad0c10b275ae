"""Which costs of a packet are compared with which, and their tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from bench import nftlb, packets
from bench.flows import FLOWS, PAYLOAD
from bench.model import Balancer, Software
from bench.packets import Series
from bench.report import Samples, figure, ratio, table

ROUNDS = 41


@dataclass(frozen=True)
class Row:
    """The product against something else."""

    title: str
    words: frozenset[str]
    ours: Series
    other: Series

    @property
    def floor(self) -> Series:
        """Bare forwarding in the same family."""
        return Series(Balancer(Software.FLOOR, "dsr", self.ours.balancer.family, weights=(1,)))


def _against_nftlb() -> Iterator[Row]:
    for family in (4, 6):
        for topology in ("dsr", "l3dr", "stateless_nat", "dnat", "snat"):
            ours = Balancer(Software.NFTFARM, topology, family)
            # nftlb has no l3dr; its stateless DNAT does the same to a request.
            theirs = Balancer(Software.NFTLB, "stateless_nat" if topology == "l3dr" else topology, family)
            words = frozenset({"packets", "nftlb", topology, f"ipv{family}"})
            for direction in ("requests", "replies") if ours.carries_replies else ("requests",):
                pair = Series(ours, direction), Series(theirs, direction)
                yield Row(f"`{topology}` {direction}", words | {direction, "equal"}, *pair)
            if topology == "dsr":
                weighted = (Series(replace(balancer, weights=(1, 2, 3))) for balancer in (ours, theirs))
                yield Row("`dsr` requests, weights 1:2:3", words | {"requests", "unequal"}, *weighted)


def _against_one_farm() -> Iterator[Row]:
    small = Balancer(Software.NFTFARM, "dsr")
    many = replace(small, farms=1000)
    for title, word, series in (
        ("100 backends", "backends", Series(replace(small, weights=(1,) * 100))),
        ("1,000 farms, all flows to one", "farms", Series(many)),
        ("1,000 farms, flows spread over all", "farms", Series(many, farms=many.farms)),
    ):
        yield Row(title, frozenset({"packets", "scale", word}), series, Series(small))


ROWS = [*_against_nftlb(), *_against_one_farm()]


def report(rows: list[Row], rounds: int) -> str:
    """Measure these rows and give their tables."""
    wanted = dict.fromkeys(series for row in rows for series in (row.ours, row.other, row.floor))
    samples = packets.measure(wanted, rounds)
    floors = {row.floor.balancer.family: samples[row.floor] for row in rows}
    return "".join(
        [
            f"\nPackets: {rounds} rounds, {FLOWS:,} flows, {len(PAYLOAD)} bytes of data in a segment.\n",
            table(
                "Bare forwarding",
                ["Family", "ns a packet"],
                ([f"IPv{family}", figure(floor)] for family, floor in floors.items()),
            ),
            table(
                "A packet, against nftlb",
                ["Packet", "Family", "nftlb mode", "nftfarm, ns", "nftlb, ns", "Ratio", "Ratio of added cost"],
                (_nftlb_cells(row, samples) for row in rows if "nftlb" in row.words),
            ),
            table(
                "A `dsr` packet at scale, IPv4",
                ["Balancer", "ns", "Ratio to one farm of 3 backends"],
                (
                    [row.title, figure(samples[row.ours]), ratio(samples[row.ours], samples[row.other])]
                    for row in rows
                    if "scale" in row.words
                ),
            ),
        ]
    )


def _nftlb_cells(row: Row, samples: Mapping[Series, Samples]) -> list[str]:
    peer, both = row.other.balancer, (samples[row.ours], samples[row.other])
    added = ([cost - floor for cost, floor in zip(costs, samples[row.floor], strict=True)] for costs in both)
    names = [row.title, f"IPv{peer.family}", f"`{nftlb.MODES[peer.topology]}`"]
    return [*names, *map(figure, both), ratio(*both), ratio(*added)]
