"""The product's balancers, as an inventory for the real site.yml. Whatever can be left to its default is."""

import json
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bench.model import PORT, Balancer
from bench.testbed import Testbed
from lab.inventory import Inventory, Variables
from lab.site import Site


def inventory_of(testbed: Testbed, balancers: Iterable[Balancer]) -> Inventory:
    """Make an inventory in which each balancer is a cluster of its own."""
    inventory = Inventory({"balancers": {"children": {}}}, {})
    for balancer in balancers:
        node = testbed.node(balancer)
        cluster = f"cluster_{node.name}"
        inventory.groups["balancers"]["children"][cluster] = {"hosts": {node.name: {"ansible_host": node.address()}}}
        feature = _feature(testbed, balancer)
        inventory.group_vars[cluster] = variables = {"lb_deny": feature.pop("lb_deny")} if "lb_deny" in feature else {}
        for index, vip in enumerate(testbed.vips(balancer)):
            name = farm_name(testbed, balancer, index)
            farm = {"vips": [vip], "ports": [PORT], "protocols": [balancer.protocol], "topology": balancer.topology}
            # A dsr farm is checked once for each VIP and backend, and that first round would take minutes.
            filler = not balancer.carries_replies and 0 < index < balancer.farms - 1
            managed = not filler and not balancer.carries_replies
            if managed:
                _enlist_servers(testbed, inventory, balancer, name)
            farm |= _pool(testbed, balancer, managed=managed) | ({"check": "none"} if filler else {})
            variables[f"lb_farm_{name}"] = farm | feature | {"balancers": cluster}
    return inventory


def site_of(testbed: Testbed, inventory: Inventory, playbook: str = "site.yml") -> Site:
    """Write the inventory now, so that no run's time includes that."""
    directory = Path(tempfile.mkdtemp(dir=testbed.lab.directory))
    inventory.save(directory)
    return Site(testbed.lab, directory, playbook=playbook)


def farm_name(testbed: Testbed, balancer: Balancer, index: int = 0) -> str:
    """Name one of a balancer's farms."""
    return f"{testbed.node(balancer).name}_{index}"


def farm_status(testbed: Testbed, balancer: Balancer, index: int = 0) -> Any:
    """Ask the balancer about one of its farms."""
    answer = testbed.node(balancer).run(f"nftfarm status --json {farm_name(testbed, balancer, index)}")
    return json.loads(answer.stdout)["farms"][0]


def _feature(testbed: Testbed, balancer: Balancer) -> Variables:
    if balancer.denied:
        path = testbed.lab.directory / f"deny-{balancer.denied}.txt"
        path.write_text("\n".join(balancer.deny_list()))
        return {balancer.feature: {"file": str(path)}}
    if balancer.follows_load:
        return {"scheduler": balancer.feature}
    return {balancer.feature: True} if balancer.feature in {"offload", "persistence"} else {}


def _pool(testbed: Testbed, balancer: Balancer, *, managed: bool) -> Variables:
    """A server has one default route, so only farms that need no route back can have the servers as managed hosts."""
    unmanaged = [
        {"address": testbed.address(balancer, backend), "weight": backend.weight}
        for backend in balancer.backends[balancer.servers if managed else 0 :]
    ]
    return ({"group": "servers"} if managed else {}) | ({"backends": unmanaged} if unmanaged else {})


def _enlist_servers(testbed: Testbed, inventory: Inventory, balancer: Balancer, farm: str) -> None:
    hosts = inventory.groups.setdefault("servers", {"hosts": {}})["hosts"]
    for backend in balancer.backends[: balancer.servers]:
        node = testbed.lab[backend.server]
        variables = {"ansible_host": node.address(), "lb_address": [node.address(4), node.address(6)], "lb_weight": {}}
        hosts.setdefault(node.name, variables)["lb_weight"] |= {farm: backend.weight, "default": 1}
