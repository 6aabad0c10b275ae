"""What the scenario's inventory promises. It is read here anew, so that a fault in the product's model shows."""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from lab.description import family_of
from lab.echo.protocol import PORTS
from lab.inventory import Inventory

INVENTORY = Path(os.environ["MOLECULE_SCENARIO_DIRECTORY"], "inventory")


def _listed(value):
    return value if isinstance(value, list) else [value]


def _covers(entry, port):
    first, _, last = str(entry).partition("-")
    return entry == "all" or int(first) <= port <= int(last or first)


@dataclass(frozen=True)
class Farm:
    name: str
    topology: str
    vips: dict[int, str]  # by IP version
    protocols: list[str]
    ports: list[int]  # those that the echo server can answer
    backend_port: int | None
    backends: set[str]
    holder: str  # the balancer that answers for the VIPs

    @classmethod
    def of(cls, inventory, name):
        settings = inventory.farms[name]
        protocols = _listed(settings.get("protocols", "tcp"))
        return cls(
            name=name,
            topology=settings["topology"],
            vips={family_of(vip): vip for vip in settings["vips"]},
            protocols=["tcp", "udp", "sctp", "other"] if "all" in protocols else protocols,
            ports=[port for port in PORTS if any(_covers(entry, port) for entry in _listed(settings["ports"]))],
            backend_port=settings.get("backend_port"),
            backends={backend["name"] for backend in settings.get("backends", ())}
            or set(inventory.members(settings.get("group", name))),
            holder=min(inventory.members(settings.get("balancers", "balancers"))),
        )


_inventory = Inventory.load(INVENTORY)
FARMS = {name: Farm.of(_inventory, name) for name in _inventory.farms}
MANAGED_HOSTS = sorted({host for group in _inventory.groups for host in _inventory.members(group)})


def cases(*protocols):
    """Parametrize a test over the farms, their families and those of these protocols that they serve."""
    return pytest.mark.parametrize(
        ("farm", "family", "protocol"),
        [
            pytest.param(farm, family, protocol, id=f"{farm.name}-ipv{family}-{protocol}")
            for farm in FARMS.values()
            for family in farm.vips
            for protocol in farm.protocols
            if protocol in protocols
        ],
    )
