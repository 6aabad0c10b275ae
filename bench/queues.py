"""Measures what clients get from servers with few workers, when the balancer goes by load."""

import itertools
import random
import statistics
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from bench import peers, proxies
from bench.model import PORT, Balancer
from bench.report import progress
from bench.testbed import CLIENT, Testbed
from lab import LabError
from lab.workers import Request, Server, crowd, serving

THROUGHPUT, LATENCY, ADAPTATION = "throughput", "latency", "adaptation"
_WARMING_SECONDS = 1
_SLOWNESS = 4
_WINDOW_SECONDS, _STEP_SECONDS, _SHARE_TOLERANCE = 0.5, 0.05, 0.05


class Scenario(NamedTuple):
    """Three servers, and clients that each ask again as soon as they are answered."""

    workers: int
    clients: int
    seconds: float
    milliseconds: tuple[float, float]  # a request takes between these
    slows_after: float | None = None  # seconds into the measured time, for the last server
    long_ones: tuple[int, float] | None = None  # every this many requests, one takes these milliseconds

    def work(self) -> Callable[[], float]:
        """Make a source of the same requests for every balancer."""
        chance, numbers = random.Random(0), itertools.count(1)

        def milliseconds() -> float:
            if self.long_ones and next(numbers) % self.long_ones[0] == 0:
                return self.long_ones[1]
            return chance.uniform(*self.milliseconds)

        return milliseconds


class Outcome(NamedTuple):
    """One quantity of a scenario. Of several balancers, that of the best one counts."""

    scenario: Scenario
    balancers: tuple[Balancer, ...]
    quantity: str


def measure(wanted: Collection[Outcome], rounds: int) -> dict[Outcome, list[float]]:
    """Run each scenario once a round on each balancer, for all its quantities."""
    runs: dict[tuple[Scenario, Balancer], list[dict[str, float]]] = {
        (outcome.scenario, balancer): [] for outcome in wanted for balancer in outcome.balancers
    }
    progress("Building a lab for balancing by load")
    with Testbed.temporary((balancer for _, balancer in runs), web=True) as testbed:
        testbed.lab[CLIENT].namespace.set_sysctls(proxies.MANY_PORTS)
        with ExitStack() as servers:
            _start_servers(testbed, servers, workers=4)
            peers.configure(testbed)
        progress(f"Running {len(runs)} scenarios in {rounds} rounds")
        for _ in range(rounds):
            for scenario, balancer in random.sample(list(runs), len(runs)):
                runs[scenario, balancer].append(_run(testbed, scenario, balancer))

    def best(outcome: Outcome) -> list[float]:
        samples = ([run[outcome.quantity] for run in runs[outcome.scenario, one]] for one in outcome.balancers)
        return (max if outcome.quantity == THROUGHPUT else min)(samples, key=statistics.median)

    return {outcome: best(outcome) for outcome in wanted}


def _start_servers(testbed: Testbed, stack: ExitStack, workers: int) -> list[Server]:
    return [stack.enter_context(serving(testbed.lab[name], PORT, workers)) for name in testbed.servers]


def _run(testbed: Testbed, scenario: Scenario, balancer: Balancer) -> dict[str, float]:
    with ExitStack() as stack:
        slow = _start_servers(testbed, stack, scenario.workers)[-1]
        start = time.monotonic() + _WARMING_SECONDS
        if scenario.slows_after is not None:
            delay = scenario.slows_after and _WARMING_SECONDS + scenario.slows_after
            timer = threading.Timer(delay, setattr, (slow, "slowness", _SLOWNESS))
            stack.callback(timer.cancel)
            timer.start()
        address, seconds = (testbed.vips(balancer)[0], PORT), _WARMING_SECONDS + scenario.seconds
        try:
            requests = crowd(testbed.lab[CLIENT], address, scenario.clients, seconds, scenario.work())
        except OSError as error:
            raise LabError(f"a request through {balancer} failed: {error}") from error
    if (reached := {request.backend for request in requests}) != set(testbed.servers):
        raise LabError(f"{balancer} reached only {', '.join(sorted(reached))}")
    end = start + scenario.seconds
    # The long ones would be the slowest percent by themselves, whatever the balancer did.
    times = [r.seconds for r in requests if r.began >= start and r.work <= scenario.milliseconds[1]]
    return {
        THROUGHPUT: sum(start <= r.began + r.seconds < end for r in requests) / scenario.seconds,
        LATENCY: statistics.quantiles(times, n=100)[-1] * 1000,
        ADAPTATION: _adaptation(requests, slow.name, start + (scenario.slows_after or 0), end),
    }


def _adaptation(requests: Sequence[Request], slow: str, start: float, end: float) -> float:
    """Give the end of the first window from which on the slow server gets the share that it can serve."""
    due, adapted = 1 / (2 * _SLOWNESS + 1), _WINDOW_SECONDS
    for step in range(int((end - start - _WINDOW_SECONDS) / _STEP_SECONDS)):
        since = start + step * _STEP_SECONDS
        backends = [request.backend for request in requests if since <= request.began < since + _WINDOW_SECONDS]
        if not backends or abs(backends.count(slow) / len(backends) - due) > _SHARE_TOLERANCE:
            adapted = (step + 1) * _STEP_SECONDS + _WINDOW_SECONDS
    return adapted
