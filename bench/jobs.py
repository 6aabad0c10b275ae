"""Jobs that configure a balancer. Each is timed on hosts that have never had a farm, and must leave farms serving."""

import resource
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from bench import nftlb, product
from bench.model import PORT, SERVERS, Balancer, Software
from bench.testbed import CLIENT, Testbed
from lab import LabError
from lab.client import Client
from lab.process import wait_for
from lab.site import Site

_TEN = (1,) * 10
_ASK_SECONDS = 0.2


class Cost(NamedTuple):
    """Seconds on the clock, and of CPU time on the controller and the hosts together."""

    wall: float
    cpu: float


@dataclass(frozen=True)
class Job:
    """A balancer, and what is done to it; that gives the cost of each step by name."""

    balancer: Balancer
    perform: Callable[[Testbed, Balancer], dict[str, Cost]]


def _load_nftlb(testbed: Testbed, balancer: Balancer) -> dict[str, Cost]:
    nftlb.prepare(testbed, balancer)
    return {"load": _time_until_serving(testbed, balancer, partial(nftlb.load, testbed, balancer))}


def _load_product(testbed: Testbed, balancer: Balancer) -> dict[str, Cost]:
    """The unit loads what a run has stored with the code that the run itself uses, and without Ansible around it."""
    node = testbed.node(balancer)
    Site(testbed.lab, product.write_inventory(testbed, [balancer])).run()
    # The agent would load the tables by itself, and the run's marker would make the unit skip its load.
    node.run("systemctl stop nftfarm-agent nftfarm && rm -f /run/nftfarm/balancer.loaded && nft flush ruleset")
    return {"load": _time_until_serving(testbed, balancer, partial(node.run, "systemctl start nftfarm"))}


def _run_site(testbed: Testbed, balancer: Balancer) -> dict[str, Cost]:
    inventory = product.write_inventory(testbed, [balancer])
    site, ping = Site(testbed.lab, inventory), Site(testbed.lab, inventory, playbook="bench/ping.yml")

    def rerun() -> None:
        if any((run := site.run()).changed.values()):
            raise LabError(f"a rerun changed something:\n{run.output}")

    # This opens the SSH connections, which all the timed runs then share.
    ping.run()
    return {
        "ping": _time(testbed, balancer, ping.run),
        "run": _time_until_serving(testbed, balancer, site.run),
        "rerun": _time(testbed, balancer, rerun),
    }


LOAD_NFTLB = Job(Balancer(Software.NFTLB, "snat", weights=_TEN, farms=300), _load_nftlb)
LOAD_PRODUCT = Job(Balancer(Software.NFTFARM, "snat", weights=_TEN, farms=300), _load_product)
SMALL_SITE = Job(Balancer(Software.NFTFARM, "dsr"), _run_site)
LARGE_SITE = Job(Balancer(Software.NFTFARM, "snat", weights=_TEN, farms=1000), _run_site)


def perform(job: Job) -> dict[str, Cost]:
    """Do a job in a lab of its own."""
    with Testbed.temporary([job.balancer]) as testbed:
        return job.perform(testbed, job.balancer)


def _time_until_serving(testbed: Testbed, balancer: Balancer, action: Callable[[], object]) -> Cost:
    vips = testbed.vips(balancer)

    def act_and_wait() -> None:
        action()
        wait_for(lambda: _answer(testbed, {vips[0], vips[-1]}), f"the first and the last farm of {balancer} to answer")

    return _time(testbed, balancer, act_and_wait)


def _answer(testbed: Testbed, vips: Iterable[str]) -> bool:
    client = Client(testbed.lab[CLIENT], timeout=_ASK_SECONDS)
    try:
        return all(client.ask(vip, PORT).backend in SERVERS for vip in vips)
    except OSError:
        return False


def _time(testbed: Testbed, balancer: Balancer, action: Callable[[], object]) -> Cost:
    nodes = [testbed.node(balancer), *(testbed.lab[server] for server in SERVERS)]

    def now() -> Cost:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return Cost(time.monotonic(), children.ru_utime + children.ru_stime + sum(node.cpu_seconds() for node in nodes))

    start = now()
    action()
    end = now()
    return Cost(end.wall - start.wall, end.cpu - start.cpu)
