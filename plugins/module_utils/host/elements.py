"""The one writer of map elements: pools, and the mirror of the routing table."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from typing import Any

from ..nft.kernel import Kernel
from . import network
from .declared import Pool, RouteSets
from .pools import bucket_values, describe_shares
from .routes import RoutingTable, address_of

TABLE = "nftfarm"
# The sets whose elements are written here, and left alone when rules are compared.
UNMANAGED = ("pool/*", "route/*")

SetName = tuple[str, str, str]


@dataclass
class ElementChange:
    deletes: list[dict[str, Any]] = field(default_factory=list)
    adds: list[dict[str, Any]] = field(default_factory=list)
    pools: list[tuple[Pool, dict[int, Any], dict[int, Any]]] = field(default_factory=list)

    def describe(self) -> tuple[list[str], list[str]]:
        before = [f"{pool['map']}: {describe_shares(pool, live)}" for pool, live, _ in self.pools if live]
        return before, [f"{pool['map']}: {describe_shares(pool, wanted)}" for pool, _, wanted in self.pools]

    def delete(self, name: SetName, keys: list[Any]) -> None:
        if keys:
            self.deletes.append(_command("delete", name, keys))

    def add(self, name: SetName, elements: list[Any]) -> None:
        if elements:
            self.adds.append(_command("add", name, elements))


def _command(verb: str, name: SetName, elements: list[Any]) -> dict[str, Any]:
    return {verb: {"element": {"family": name[0], "table": name[1], "name": name[2], "elem": elements}}}


def plan_pools(change: ElementChange, kernel: Kernel, pools: Iterable[Pool], emptied: Collection[SetName]) -> None:
    for pool in pools:
        name = (pool["table"], TABLE, pool["map"])
        wanted = bucket_values(pool)
        live = {} if name in emptied else dict(kernel.elements(*name))
        if live != wanted:
            change.pools.append((pool, live, wanted))
            change.delete(name, [bucket for bucket, value in live.items() if wanted.get(bucket) != value])
            change.add(name, [element for element in wanted.items() if live.get(element[0]) != element[1]])


def plan_routes(change: ElementChange, kernel: Kernel, mirrors: list[RouteSets], emptied: Collection[SetName]) -> None:
    """What the mirror lacks is routed by the kernel, so leaving a route out is always safe."""
    tables = {
        family: RoutingTable(network.forwarding_routes(family)) for family in {item["family"] for item in mirrors}
    }
    for mirror in mirrors:
        family = mirror["family"]
        spans = [span for span in tables[family].spans if span.route.plain and span.route.device == mirror["device"]]
        for set_name, through_gateway in ((mirror["on_link"], False), (mirror["gateways"], True)):
            name = ("netdev", TABLE, set_name)
            wanted = {
                (first, last, route.gateway) for first, last, route in spans if bool(route.gateway) == through_gateway
            }
            live = [] if name in emptied else kernel.elements(*name)
            if wanted == {(*_bounds(item[0]), item[1]) if through_gateway else (*_bounds(item), None) for item in live}:
                continue
            if live:
                kind = "map" if through_gateway else "set"
                change.deletes.append({"flush": {kind: {"family": name[0], "table": TABLE, "name": set_name}}})
            ranges = [({"range": [address_of(a, family), address_of(b, family)]}, via) for a, b, via in sorted(wanted)]
            change.add(name, [[key, via] if via else key for key, via in ranges])


def _bounds(key: Any) -> tuple[int, int]:
    if isinstance(key, str):
        key = {"range": [key, key]}
    if "prefix" in key:
        prefix = ip_network((key["prefix"]["addr"], key["prefix"]["len"]))
        return int(prefix.network_address), int(prefix.broadcast_address)
    first, last = key["range"]
    return int(ip_address(first)), int(ip_address(last))
