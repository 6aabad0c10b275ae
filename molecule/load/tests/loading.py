"""The scenario's services, connections that are held through them, and what a balancer says of their backends."""

import itertools
import json
import socket
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from typing import NamedTuple

from farms import FARMS
from lab.client import Client
from lab.process import wait_for

NEAR = ("near1", "near2", "near3")
# Enough for a takeover on a busy machine, with TCP's growing pauses after it.
PATIENCE = 15
# Each held connection has a source port of its own, also beside a session that has just ended on the same lab.
_source_ports = itertools.count(2000 + int(time.time() / 30) % 6 * 2500)


class Service(NamedTuple):
    farm: str
    family: int = 4

    @property
    def address(self):
        return FARMS[self.farm].vips[self.family]

    @property
    def endpoint(self):
        return self.address, FARMS[self.farm].ports[0]

    @property
    def backends(self):
        return sorted(FARMS[self.farm].backends)


EVERY_TOPOLOGY = [
    Service(farm, family) for farm in ("dsr", "l3dr", "tunnel", "snat", "stateless_nat", "dnat") for family in (4, 6)
]

BUSY = [Service("busy_dsr"), Service("busy_snat")]


class Held(ExitStack):
    """Open connections, by service and by the backend that each first reached."""

    def __init__(self, node):
        super().__init__()
        self._client = Client(node, timeout=PATIENCE)
        self._flows = defaultdict(list)

    def open(self, service, count):
        """Give the number that each backend got."""
        reached = Counter()
        for _ in range(count):
            flow = self.enter_context(self._client.connect(*service.endpoint, source_port=next(_source_ports)))
            reached[backend := flow.ask().backend] += 1
            self._flows[service, backend].append(flow)
        return reached

    def hang_up(self, service, backend):
        for flow in self._flows.pop((service, backend)):
            flow.socket.shutdown(socket.SHUT_WR)

    def counts(self, service):
        return [len(self._flows[service, backend]) for backend in service.backends]

    def assert_unbroken(self):
        for (service, backend), flows in self._flows.items():
            assert {flow.ask().backend for flow in flows} <= {backend}, service


def statuses(balancer, farm=""):
    """Each backend's status, by service and name."""
    found = defaultdict(dict)
    for listed in json.loads(balancer.run(f"nftfarm status --json {farm}").stdout)["farms"]:
        for backend in listed["backends"]:
            found[Service(listed["name"], int(backend["family"][-1]))][backend["name"]] = backend
    return found


def wait_until(balancer, service, condition):
    """Until the condition holds for the statuses of the service's backends, which it gets in order. Give those."""
    seen = []

    def holds():
        seen[:] = statuses(balancer, service.farm)[service].values()
        return condition(*seen)

    try:
        wait_for(holds, f"the status of {service}")
    except Exception as error:
        error.add_note(repr(seen))
        raise
    return seen


def is_planned_with(backend, count):
    return f"it has {count} of " in backend["weight_reason"]


def wait_until_counted(balancer, held, services, agrees=is_planned_with):
    """Until each backend's status agrees with the true number of its connections."""
    wrong = {}

    def is_counted():
        wrong.clear()
        found = statuses(balancer)
        for service in services:
            counts = held.counts(service)
            for backend, count in zip(found[service].values(), counts, strict=True):
                if not agrees(backend, count):
                    wrong[service, backend["name"]] = count, backend
        return not wrong

    try:
        wait_for(is_counted, "the agent to count the connections")
    except Exception as error:
        error.add_note(repr(wrong))
        raise


def shares(names):
    counts = Counter(names)
    return Counter({name: count / counts.total() for name, count in counts.items()})


def shares_of_new(client, service, count=300):
    """From the same source ports each time, so that a hash gives the same answer."""
    return shares(answer.backend for answer in client.ask_from(range(20000, 20000 + count), *service.endpoint))
