"""The product's balancers, as an inventory for the real site.yml. Whatever can be left to its default is."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from bench.model import PORT, SERVERS, Balancer
from bench.testbed import Testbed
from lab.inventory import Inventory, Variables

# From here on, dsr farms after the first are filler. Their checks, one for each VIP and backend, would take minutes.
_FILLED = 1000


def write_inventory(testbed: Testbed, balancers: Iterable[Balancer]) -> Path:
    """Write an inventory in which each balancer is a cluster of its own, and give its directory."""
    inventory = Inventory({"balancers": {"children": {}}}, {})
    for balancer in balancers:
        node = testbed.node(balancer)
        cluster = f"cluster_{node.name}"
        inventory.groups["balancers"]["children"][cluster] = {"hosts": {node.name: {"ansible_host": node.address()}}}
        inventory.group_vars[cluster] = farms = {}
        for index, vip in enumerate(testbed.vips(balancer)):
            name = f"{node.name}_{index}"
            filler = index > 0 and balancer.farms >= _FILLED and not balancer.carries_replies
            farm = {"vips": [vip], "ports": [PORT], "topology": balancer.topology, "balancers": cluster}
            managed = not filler and not balancer.carries_replies
            if managed:
                _enlist_servers(testbed, inventory, balancer, name)
            pool = _pool(testbed, balancer, managed=managed)
            farms[f"lb_farm_{name}"] = farm | pool | ({"check": "none"} if filler else {})
    directory = Path(tempfile.mkdtemp(dir=testbed.lab.directory))
    inventory.save(directory)
    return directory


def _pool(testbed: Testbed, balancer: Balancer, *, managed: bool) -> Variables:
    """A server has one default route, so only farms that need no route back can have the servers as managed hosts."""
    unmanaged = [
        {"address": testbed.address(balancer, backend), "weight": backend.weight}
        for backend in balancer.backends[len(SERVERS) if managed else 0 :]
    ]
    return ({"group": "servers"} if managed else {}) | ({"backends": unmanaged} if unmanaged else {})


def _enlist_servers(testbed: Testbed, inventory: Inventory, balancer: Balancer, farm: str) -> None:
    hosts = inventory.groups.setdefault("servers", {"hosts": {}})["hosts"]
    for backend in balancer.backends[: len(SERVERS)]:
        node = testbed.lab[backend.server]
        variables = {"ansible_host": node.address(), "lb_address": [node.address(4), node.address(6)], "lb_weight": {}}
        hosts.setdefault(node.name, variables)["lb_weight"] |= {farm: backend.weight, "default": 1}
