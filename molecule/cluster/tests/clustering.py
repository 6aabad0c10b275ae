"""What the tests of every kind of cluster share."""

import json
import re
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

from lab.client import Client
from lab.process import wait_for
from lab.site import Site
from stage import INVENTORY

# Enough for a takeover on a busy machine, with TCP's growing pauses after it.
PATIENCE = 15
# Several times what a copy takes to reach the other balancers on a busy machine.
COPYING_SECONDS = 2
NOBODY = "192.0.2.77"


class Streams(ExitStack):
    """Held connections, each with the backend that it first reached."""

    def __init__(self, node, services):
        super().__init__()
        self._client, self._services = Client(node, timeout=PATIENCE), services
        self._held = []

    def __len__(self):
        return len(self._held)

    def open(self, each):
        """Give the backends that the new ones have reached, by service."""
        reached = {}
        for service in self._services:
            flows = [
                (service, flow, flow.ask().backend) for flow in self.enter_context(self._client.hold(each, *service))
            ]
            reached[service] = {backend for *_, backend in flows}
            self._held += flows
        return reached

    @property
    def ports(self):
        return {flow.socket.getsockname()[1] for _, flow, _ in self._held}

    def await_copies(self, *nodes):
        """For farms that use conntrack."""
        ports = self.ports

        def are_on(node):
            listing = node.run("conntrack -L -p tcp --state ESTABLISHED --dst-nat").stdout
            return ports <= set(map(int, re.findall(r"ESTABLISHED \S+ \S+ sport=(\d+)", listing)))

        wait_for(lambda: all(map(are_on, nodes)), "the connections to be copied")

    def broken(self, *, except_on=None):
        found = Counter()
        for service, flow, backend in self._held:
            if backend == except_on:
                continue
            flow.socket.settimeout(1 if found else PATIENCE)
            try:
                if flow.ask().backend != backend:
                    found[service, "moved"] += 1
            except OSError as error:
                found[service, type(error).__name__] += 1
        return dict(found)


class Traffic(ExitStack):
    """New connections to each service throughout a block, none of which may fail."""

    def __init__(self, node, services):
        super().__init__()
        client = Client(node, timeout=PATIENCE)
        self.loads = {service: self.enter_context(client.load(*service, rate=10)) for service in services}

    def __exit__(self, kind, *error):
        super().__exit__(kind, *error)
        if not kind:
            failures = {service: load.failures for service, load in self.loads.items() if load.failures}
            assert not failures, failures
            assert all(load.answers for load in self.loads.values())


def status(node):
    return json.loads(node.run("nftfarm status --json").stdout)


def backend_of(node, farm, name):
    return next(b for f in status(node)["farms"] if f["name"] == farm for b in f["backends"] if b["name"] == name)


def problems(node):
    return json.loads(node.run("nftfarm doctor --json", check=False).stdout)["problems"]


def holders(lab, names, address):
    return [name for name in names if lab[name].run(f"ip -oneline address show dev eth0 to {address}").stdout]


def settled(lab, names, address):
    """Wait until one of them holds the address and all are fit and hear each other. The holder comes first."""
    order = []

    def is_settled():
        texts = [lab[name].run("cat /run/nftfarm/cluster.json", check=False).stdout for name in names]
        reports = [json.loads(text) for text in texts if text]
        holding = holders(lab, names, address)
        order[:] = [*holding, *(name for name in names if name not in holding)]
        views = [(peer, report["peers"][peer]) for report in reports for peer in names if peer in report["peers"]]
        agreed = all(view and view["fit"] and view["serving"] == (peer in holding) for peer, view in views)
        return len(holding) == 1 and len(reports) == len(names) and agreed

    wait_for(is_settled, f"{', '.join(names)} to settle")
    return [lab[name] for name in order]


def seconds_until_served(node, service):
    started, hasty = time.monotonic(), Client(node, timeout=0.1)

    def is_served():
        try:
            return hasty.ask(*service)
        except OSError:
            return False

    wait_for(is_served, f"{service} to be served")
    return time.monotonic() - started


@contextmanager
def dropping(node, hook, *matches):
    rules = "".join(f"{match} drop; " for match in matches)
    node.run(
        "nft -f -", stdin=f"table inet {hook}_loss {{ chain c {{ type filter hook {hook} priority -400; {rules}}}; }}"
    )
    try:
        yield
    finally:
        node.run(f"nft delete table inet {hook}_loss")


def invent_connections(node, ports):
    """Entries that no packet ever touches."""
    lines = (f"-I -p udp -s {NOBODY} -d 192.0.2.78 --sport {port} --dport 9 -t 300\n" for port in ports)
    node.run("conntrack --load-file -", stdin="".join(lines))


def invented(node):
    return {int(port) for port in re.findall(r"sport=(\d+) dport=9 ", node.run(f"conntrack -L -s {NOBODY}").stdout)}


def main_pids(lab, names, unit):
    pids = [int(lab[name].run(f"systemctl show --value -p MainPID {unit}").stdout) for name in names]
    assert all(pids)
    return pids


def play(lab, playbook, *arguments, **settings):
    return Site(lab, INVENTORY, playbook=str(playbook)).run(*arguments, **settings)
