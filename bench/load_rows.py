"""Balancing by load beside the proxies', and its targets."""

from collections.abc import Iterator
from dataclasses import replace

from bench import connections, queues
from bench.connections import Load
from bench.model import Balancer, Software
from bench.queues import ADAPTATION, LATENCY, THROUGHPUT, Outcome, Scenario
from bench.rows import Method, Row, Table, Target

_QUEUES = Method(queues.measure, 1)
_TABLES = {
    THROUGHPUT: Table("load", "Balancing by load: throughput", "requests a second", _QUEUES),
    LATENCY: Table("load", "Balancing by load: the 99th percentile", "ms", _QUEUES),
    ADAPTATION: Table("load", "Balancing by load: adapting to a slower backend", "s", _QUEUES, digits=2),
}
_CPU = Table("load", "Balancing by load: its cost", "connections a CPU second", Method(connections.measure, 3))
_TARGETS = {THROUGHPUT: Target("at least", 0.9), LATENCY: Target("at most", 1.5)}

_SCENARIOS = {
    "slow": ("one backend four times slower", Scenario(4, 48, 5, (18, 22), slows_after=0)),
    "random": ("100 to 200 ms, 100 clients", Scenario(16, 100, 6, (100, 200))),
    "mixed": ("long and short mixed", Scenario(8, 48, 7, (18, 22), long_ones=(50, 1000))),
    "slowing": ("a backend slows midway", Scenario(4, 48, 8, (18, 22), slows_after=4)),
}
_PROXIES = {
    "HAProxy `leastconn`": Balancer(Software.HAPROXY, "tcp", feature="least_conn"),
    "nginx `least_conn`": Balancer(Software.NGINX, "tcp", feature="least_conn"),
}


def _rows(ours: Balancer) -> Iterator[Row]:
    def row(name: str, quantity: str, against: str, others: tuple[Balancer, ...], target: Target | None) -> Row:
        title, scenario = _SCENARIOS[name]
        mine, theirs = (Outcome(scenario, balancers, quantity) for balancers in ((ours,), others))
        words = f"proxies {name} {ours.topology} {ours.feature}"
        title = f"`{ours.topology}` `{ours.feature}`, {title}"
        return Row(_TABLES[quantity], title, words, mine, against, theirs, target=target)

    both = tuple(_PROXIES.values())
    for name in _SCENARIOS if ours.feature == "least_conn" else ["slow"]:
        for quantity, target in _TARGETS.items():
            if ours.feature == "least_conn" and ours.topology == "snat":
                yield from (row(name, quantity, against, (proxy,), None) for against, proxy in _PROXIES.items())
            yield row(name, quantity, "the better proxy", both, target)
    if ours.feature == "least_conn":
        yield row("slow", THROUGHPUT, "nftfarm `hash`", (replace(ours, feature="hash"),), Target("at least", 2))
        yield row("slowing", ADAPTATION, "the better proxy", both, Target("at most", 3, "figure"))
        title, words = f"`{ours.topology}` `least_conn`, agent included", f"proxies cpu {ours.topology} least_conn"
        as_http = tuple(replace(proxy, topology="http") for proxy in both)
        yield Row(_CPU, title, words, Load((ours,)), "the better proxy", Load(both), target=Target("at least", 2))
        yield Row(_CPU, title, words, Load((ours,)), "the better in HTTP mode", Load(as_http))


ROWS = [
    row
    for scheduler in ("least_conn", "least_time")
    for topology in ("snat", "dsr")
    for row in _rows(Balancer(Software.NFTFARM, topology, feature=scheduler))
]
