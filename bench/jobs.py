"""Jobs on a balancer. Each is timed on hosts that have never had a farm, and must leave farms serving."""

import random
import socket
import statistics
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from ipaddress import ip_network
from typing import NamedTuple

from bench import nftlb, peers, product, verdicts
from bench.model import CLIENT_NETWORKS, DENIED_CLIENTS, PORT, Balancer
from bench.report import progress
from bench.stopwatch import Stopwatch
from bench.testbed import CLIENT, Testbed
from lab import LabError
from lab.inventory import Inventory
from lab.site import Site

_FAILURES = 3


class Job(NamedTuple):
    """A balancer, and what is done to it."""

    balancer: Balancer
    perform: Callable[[Stopwatch], None]


class Step(NamedTuple):
    """One of a job's figures."""

    job: Job
    name: str


def measure(wanted: Collection[Step], rounds: int) -> dict[Step, list[float]]:
    """Do each job in a lab of its own, once a round."""
    samples: dict[Step, list[float]] = {step: [] for step in wanted}
    jobs = list(dict.fromkeys(step.job for step in wanted))
    for number in range(1, rounds + 1):
        for job in random.sample(jobs, len(jobs)):
            progress(f"Round {number} of {rounds}: {job.perform.__name__.replace('_', ' ')}, {job.balancer}")
            with Testbed.temporary([job.balancer]) as testbed:
                watch = Stopwatch(testbed, job.balancer, {step.name for step in wanted if step.job == job})
                job.perform(watch)
            for name in watch.wanted:
                samples[Step(job, name)].append(watch.figures[name])
    return samples


def load_nftlb(watch: Stopwatch) -> None:
    """Take the "load"."""
    peers.place_vips(watch.testbed, watch.balancer)
    nftlb.prepare(watch.testbed, watch.balancer)
    watch.time_until_serving("load", partial(nftlb.load, watch.testbed, watch.balancer))


def load_product(watch: Stopwatch) -> None:
    """Take the "load"."""
    product.site_of(watch.testbed, _inventory(watch)).run()
    _time_load(watch)


def run_site(watch: Stopwatch) -> None:
    """Take the "ping", the "run" and the "rerun", and whatever else is wanted of a balancer in service."""
    testbed, balancer = watch.testbed, watch.balancer
    inventory = _inventory(watch)
    ping = product.site_of(testbed, inventory, "bench/ping.yml")
    # This opens the SSH connections, which all the timed runs then share.
    ping.run()
    if watch.wants("ping"):
        watch.time("ping", ping.run)
    watch.time_runs(product.site_of(testbed, inventory))
    last = product.farm_name(testbed, balancer, balancer.farms - 1)
    if balancer.denied:
        _require_denial(watch)
    if watch.wants("check"):
        inventory.farms[last]["backends"][0]["weight"] = 5
        watch.time("check", partial(_preview, product.site_of(testbed, inventory), last))
    flow = f"{CLIENT_NETWORKS[4][1]}:40000 {testbed.vips(balancer)[-1]}:{PORT}"
    for command, arguments in {"status": "", "explain": flow, "metrics": ""}.items():
        if watch.wants(command):
            watch.time_command(command, f"nftfarm {command} {arguments}", last)
    if watch.wants("failure"):
        backend = balancer.backends[-1]
        address = testbed.address(balancer, backend)
        watch.figures["failure"] = verdicts.delay(watch, backend.server, address, range(balancer.farms))
    if watch.wants("boot"):
        testbed.lab.power_off(watch.node.name)
        watch.time_until_serving("boot", partial(testbed.lab.power_on, watch.node.name))


def run_agent(watch: Stopwatch) -> None:
    """Give each farm backends that no other has. Take the agent's figures, the "verdict" and the "load"."""
    testbed, balancer = watch.testbed, watch.balancer
    networks = {
        backend.server: ip_network(f"100.{64 + index}.0.0/16") for index, backend in enumerate(balancer.backends)
    }
    for backend in balancer.backends:
        testbed.lab[backend.server].namespace.ip([f"route add local {networks[backend.server]} dev lo"])
        watch.node.namespace.ip([f"route add {networks[backend.server]} via {testbed.address(balancer, backend)}"])
    inventory = _inventory(watch)
    for index, farm in enumerate(inventory.farms.values()):
        farm["backends"] = [{"address": str(network[index + 1])} for network in networks.values()]
        farm["check"] = {"type": "tcp", "interval": 2}
    watch.time_until_serving("run", product.site_of(testbed, inventory).run)
    verdicts.watch_agent(watch)
    if watch.wants("verdict"):
        server, network = next(iter(networks.items()))
        failing = random.sample(range(balancer.farms), _FAILURES)
        delays = [verdicts.delay(watch, server, str(network[index + 1]), [index]) for index in failing]
        watch.figures["verdict"] = statistics.median(delays)
        _time_load(watch)


def _inventory(watch: Stopwatch) -> Inventory:
    return product.inventory_of(watch.testbed, [watch.balancer])


def _time_load(watch: Stopwatch) -> None:
    """The unit loads what a run has stored with the code that the run itself uses, and without Ansible around it."""
    # The agent would load the tables by itself, and a run's marker would make the unit skip its load.
    watch.node.run("systemctl stop nftfarm-agent nftfarm && rm -f /run/nftfarm/balancer.loaded && nft flush ruleset")
    watch.time_until_serving("load", partial(watch.node.run, "systemctl start nftfarm"))


def _preview(site: Site, farm: str) -> None:
    if f"farm {farm} (IPv4): " not in (run := site.run("--check", "--diff")).prose:
        raise LabError(f"check mode did not show the change of {farm}:\n{run.output}")


def _require_denial(watch: Stopwatch) -> None:
    with (
        watch.testbed.lab[CLIENT].namespace.socket(socket.AF_INET, socket.SOCK_STREAM) as denied,
        suppress(TimeoutError),
    ):
        denied.settimeout(0.5)
        denied.bind((str(DENIED_CLIENTS[0]), 0))
        denied.connect((watch.testbed.vips(watch.balancer)[0], PORT))
        raise LabError(f"{watch.balancer} let a denied client in")
