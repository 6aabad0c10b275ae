"""A lab of a test module's own, for tests that change hosts. A new lab is quicker than a run that restores one."""

import json
from contextlib import contextmanager
from dataclasses import replace

import pytest

from farms import INVENTORY
from lab import Lab
from lab.client import Client
from lab.description import Description, System
from lab.inventory import Inventory
from lab.site import Site
from lab.snapshot import snapshot

TOPOLOGIES = ("snat", "dnat", "stateless_nat", "dsr", "l3dr")
# One balancer holds each VIP, and no daemon moves it.
ALONE = {"lb_failover": "none"}

both_families = pytest.mark.parametrize("family", [4, 6], ids=["ipv4", "ipv6"])


def vip(number, family):
    """An address on the balancers' segment."""
    return f"10.0.0.{number}" if family == 4 else f"fd00::{number}"


def vips(*numbers):
    return [vip(number, family) for number in numbers for family in (4, 6)]


def farm(number, topology, group=None, **settings):
    """A farm on one VIP of each family."""
    return {"vips": vips(number), "ports": 80, "topology": topology} | ({"group": group} if group else {}) | settings


def backends_of(answers):
    return {answer.backend for answer in answers}


class Stage:
    """The hosts, a client, and an inventory that tests change in place between runs."""

    def __init__(self, lab):
        self.lab = lab
        self.client = Client(lab["client"])
        self.inventory = Inventory.load(INVENTORY)
        self._unused_ports = iter(range(10000, 32768))

    def __getitem__(self, host):
        return self.lab[host]

    def describe(self, groups, farms, *, failover=False):
        """Replace the scenario's inventory. Groups are lists of hosts; a farm is a mapping of its settings."""
        variables = {
            name: {"ansible_host": self[name].address(), "lb_address": self.addresses(name)}
            for members in groups.values()
            for name in members
        }
        listed = {group: {"hosts": dict.fromkeys(members)} for group, members in groups.items()}
        self.inventory = Inventory({"all": {"hosts": variables}} | listed, {"all": {} if failover else ALONE.copy()})
        self.define(**farms)

    def define(self, **farms):
        """Add or replace farms; None deletes one."""
        variables = self.inventory.group_vars.setdefault("all", {})
        for name, settings in farms.items():
            if settings is None:
                del variables[f"lb_farm_{name}"]
            else:
                variables[f"lb_farm_{name}"] = settings

    def addresses(self, host):
        return [self[host].address(4), self[host].address(6)]

    def unmanaged(self, host, **settings):
        """The host as an item of a farm's `backends`."""
        return {"name": host, "address": self.addresses(host)} | settings

    def run(self, *arguments, inventory=None, check=True, **where):
        return Site(self.lab, INVENTORY, **where).run(*arguments, inventory=inventory or self.inventory, check=check)

    @contextmanager
    def slowed(self, host, seconds):
        """Delay every task on this host, so that others run ahead of it wherever the playbook lets them."""
        self[host].run(f"echo 'sleep {seconds}' > /etc/ssh/sshrc")
        try:
            yield
        finally:
            self[host].run("rm /etc/ssh/sshrc")

    def new_ports(self, count):
        """Source ports that no balancer or backend has seen."""
        return [next(self._unused_ports) for _ in range(count)]

    def ask(self, address, port=80, protocol="tcp", *, count=60):
        return self.client.ask_from(self.new_ports(count), address, port, protocol)

    def serves(self, address, port=80, protocol="tcp"):
        return answers(self["client"], address, port, protocol)

    def mac(self, host):
        return self[host].interfaces[0].mac

    def snapshots(self, *hosts):
        return {f"{host} {fact}" for host in hosts for fact in snapshot(self[host])}

    def objects(self, host, kind):
        """The host's nft objects of one kind, such as "rule" or "map"."""
        listing = json.loads(self[host].run("nft --json --stateless list ruleset").stdout)["nftables"]
        return [item[kind] for item in listing if kind in item]


def answers(node, address, port=80, protocol="tcp"):
    """Whether a request is answered soon. To show that something works, ask with a client's longer patience."""
    try:
        Client(node, timeout=0.3).ask(address, port, protocol)
    except OSError:
        return False
    return True


@contextmanager
def staged(*containers, **more_hosts):
    """The scenario's network with lb1, these other containers and its bare hosts. More hosts may be described."""
    whole = Description.load(INVENTORY.parent / "lab.yml")
    hosts = {
        name: host for name, host in whole.hosts.items() if name in {"lb1", *containers} or host.system == System.BARE
    }
    with Lab.temporary("stage", replace(whole, hosts=hosts | more_hosts)) as lab:
        yield Stage(lab)
