"""Measures the CPU time of a packet on many balancers in turn."""

import random
import time
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import closing
from typing import NamedTuple

from bench import floor, nftlb, product
from bench.flows import Flows, Stream
from bench.meter import Meter
from bench.model import Balancer, Software
from bench.report import progress
from bench.testbed import Testbed
from bench.wire import Wire
from lab import LabError
from lab.site import Site

# Real-time work shuts everything else out of its CPU, and the kernel throttles it if it never rests.
_REST_SECONDS = 0.005


class Series(NamedTuple):
    """One kind of packet on one balancer."""

    balancer: Balancer
    direction: str = "requests"
    # How many of the farms the flows are spread over.
    farms: int = 1


def measure(wanted: Collection[Series], rounds: int) -> dict[Series, list[float]]:
    """Give the nanoseconds a packet of each series, one sample a round."""
    progress("Building a lab for packets")
    with Testbed.temporary(series.balancer for series in wanted) as testbed:
        _configure(testbed)
        meters = {balancer: Meter(testbed.lab, testbed.node(balancer)) for balancer in testbed.numbers}
        with closing(Wire(testbed.lab)) as wire:
            progress("Opening flows and checking where they arrive")
            targets = dict.fromkeys((series.balancer, series.farms) for series in wanted)
            opened = {target: Flows(testbed, wire, *target).open() for target in targets}
            passes = {series: _passes(opened[series.balancer, series.farms], series.direction) for series in wanted}
            progress(f"Measuring {len(passes)} series in {rounds} rounds")
            return _take_rounds(wire, passes, meters, rounds)


def _configure(testbed: Testbed) -> None:
    for balancer in testbed.numbers:
        if balancer.software is Software.NFTLB:
            nftlb.prepare(testbed, balancer)
            nftlb.load(testbed, balancer)
        elif balancer.software is Software.FLOOR:
            floor.load(testbed, balancer)
    progress("Running site.yml")
    ours = [balancer for balancer in testbed.numbers if balancer.software is Software.NFTFARM]
    Site(testbed.lab, product.write_inventory(testbed, ours)).run()
    # The run has waited for the first checks. From here on, answers to probes would be billed to our packets.
    for balancer in ours:
        testbed.node(balancer).run("systemctl stop nftfarm-agent")


def _passes(streams: Mapping[str, Stream], direction: str) -> list[Stream]:
    """Only the last pass counts. The one before it warms the caches, as steady traffic would."""
    # Without requests, nftlb's stateless DNAT forgets its clients.
    reminder = [streams["requests"]] if direction == "replies" else []
    return [*reminder, streams[direction], streams[direction]]


def _take_rounds(
    wire: Wire, passes: Mapping[Series, list[Stream]], meters: Mapping[Balancer, Meter], rounds: int
) -> dict[Series, list[float]]:
    samples: dict[Series, list[float]] = {series: [] for series in passes}
    due = wire.counts()
    for _ in range(rounds):
        for series in random.sample(list(passes), len(passes)):
            meter = meters[series.balancer]
            for stream in passes[series]:
                start = meter.nanoseconds()
                wire.send(stream.frames)
                spent = (meter.nanoseconds() - start) / len(stream.frames)
                due += stream.arrivals
            samples[series].append(spent)
            time.sleep(_REST_SECONDS)
    _require_all_arrived(due, wire.counts())
    return samples


def _require_all_arrived(due: Counter[tuple[str, bytes]], counted: Counter[tuple[str, bytes]]) -> None:
    faults = [
        f"{host} got {counted[host, mac]} packets from {mac.hex(':')} instead of {due[host, mac]}"
        for host, mac in due | counted
        if counted[host, mac] != due[host, mac]
    ]
    if faults:
        raise LabError("; ".join(faults))
