"""Measures the CPU time of a packet on many balancers in turn."""

import random
import time
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import closing
from typing import NamedTuple

from bench import peers, product
from bench.flows import FLOWS, Flows, Stream
from bench.meter import GuestMeter, Meter
from bench.model import Balancer
from bench.report import progress
from bench.testbed import Testbed
from bench.wire import Wire
from lab import LabError

# Real-time work shuts everything else out of its CPU, and the kernel throttles it if it never rests.
_REST_SECONDS = 0.005


class Series(NamedTuple):
    """One kind of packet on one balancer."""

    balancer: Balancer
    # Or "replies", or "denied".
    direction: str = "requests"
    # How many of the farms the flows are spread over.
    farms: int = 1


def measure(wanted: Collection[Series], rounds: int) -> dict[Series, list[float]]:
    """Give the nanoseconds a packet of each series, one sample a round."""
    progress("Building a lab for packets")
    with Testbed.temporary(series.balancer for series in wanted) as testbed:
        peers.configure(testbed)
        with closing(Wire(testbed)) as wire:
            meters = {balancer: _meter(testbed, balancer) for balancer in testbed.numbers}
            progress("Opening flows and checking where they arrive")
            targets = dict.fromkeys((series.balancer, series.farms) for series in wanted)
            opened = {target: Flows(testbed, wire, *target).open() for target in targets}
            for balancer in testbed.numbers:
                if balancer.feature == "handover":
                    _begin_handover(testbed, balancer)
            passes = {series: _passes(opened[series.balancer, series.farms], series.direction) for series in wanted}
            progress(f"Measuring {len(passes)} series in {rounds} rounds")
            return _take_rounds(testbed, wire, passes, meters, rounds)


def _meter(testbed: Testbed, balancer: Balancer) -> Meter | GuestMeter:
    node = testbed.node(balancer)
    return GuestMeter(node) if balancer.emulated else Meter(testbed.lab, node, balancer.cores)


def _begin_handover(testbed: Testbed, balancer: Balancer) -> None:
    """A third of the buckets move. The flows must stay where they are, and without the agent no handover ends."""
    testbed.node(balancer).run(f"nftfarm weight {product.farm_name(testbed, balancer)} {testbed.servers[0]} 4")
    if not any(product.farm_status(testbed, balancer)["in_handover"].values()):
        raise LabError(f"{balancer} began no handover")


def _passes(streams: Mapping[str, Stream], direction: str) -> list[Stream]:
    """Only the last pass counts. The one before it warms the caches, as steady traffic would."""
    # Without requests, nftlb's stateless DNAT forgets its clients.
    reminder = [streams["requests"]] if direction == "replies" else []
    return [*reminder, streams[direction], streams[direction]]


def _take_rounds(
    testbed: Testbed,
    wire: Wire,
    passes: Mapping[Series, list[Stream]],
    meters: Mapping[Balancer, Meter | GuestMeter],
    rounds: int,
) -> dict[Series, list[float]]:
    samples: dict[Series, list[float]] = {series: [] for series in passes}
    due = wire.counts()
    for _ in range(rounds):
        for series in random.sample(list(passes), len(passes)):
            balancer, (*warming, counted) = series.balancer, passes[series]
            for stream in warming:
                wire.send(stream.frames, balancer.cores)
            start = meters[balancer].nanoseconds()
            wire.send(counted.frames, balancer.cores)
            samples[series].append((meters[balancer].nanoseconds() - start) / len(counted.frames))
            for stream in passes[series]:
                due += stream.arrivals
            if balancer.feature == "offload":
                _require_offloaded(testbed, balancer)
            time.sleep(_REST_SECONDS)
    _require_all_arrived(due, wire.counts())
    for balancer, meter in meters.items():
        if isinstance(meter, Meter) and not meter.uses_all_cores():
            raise LabError(f"{balancer} did not spread its packets over {balancer.cores} cores")
    return samples


def _require_offloaded(testbed: Testbed, balancer: Balancer) -> None:
    offloaded = testbed.node(balancer).run("conntrack --dump").stdout.count("[OFFLOAD]")
    if offloaded < FLOWS:
        raise LabError(f"{balancer} has only {offloaded} of {FLOWS} flows in its flowtable")


def _require_all_arrived(due: Counter[tuple[str, bytes]], counted: Counter[tuple[str, bytes]]) -> None:
    faults = [
        f"{host} got {counted[host, mac]} packets from {mac.hex(':')} instead of {due[host, mac]}"
        for host, mac in due | counted
        if counted[host, mac] != due[host, mac]
    ]
    if faults:
        raise LabError("; ".join(faults))
