"""What a run declares for one host. The controller writes it; the host stores it and reconciles to it."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

Family = Literal["ip", "ip6"]
Side = Literal["balancer", "backend"]

FAMILY_NAMES: dict[Family, str] = {"ip": "IPv4", "ip6": "IPv6"}
TABLES: dict[Side, tuple[tuple[str, str], ...]] = {
    "balancer": (("netdev", "nftfarm"), ("inet", "nftfarm")),
    "backend": (("inet", "nftfarm_backend"),),
}


def family_of(address: str) -> Family:
    return "ip6" if ":" in address else "ip"


class Member(TypedDict):
    name: str
    address: str
    port: int | None
    weight: int
    priority: int
    state: str
    ready: bool  # false while a run has yet to prepare it
    value: Any  # what its buckets map to, in libnftables JSON


class Pool(TypedDict):
    """One address family of one farm."""

    farm: str
    topology: str
    vips: list[str]
    protocols: list[str]
    ports: list[list[int]]
    table: str  # the family of the table that holds the map
    map: str
    buckets: int
    hashed: bool
    members: list[Member]


class Vip(TypedDict):
    address: str
    device: str
    probe: bool  # ask the link first, and wait while another host answers


class RouteSets(TypedDict):
    """The set and the map that mirror the routes through one device."""

    family: Family
    device: str
    on_link: str
    gateways: str


class Need(TypedDict):
    """Something that the kernel must do; the host works out which sysctls that takes."""

    kind: Literal["forward_ip", "forward_ip6", "quiet_arp", "loose_source", "local_source"]
    device: str


class Declared(TypedDict):
    ruleset: str
    pools: list[Pool]
    routes: list[RouteSets]
    vips: list[Vip]
    needs: list[Need]
    devices: list[str]  # those that the ruleset names
    memo: dict[str, Any]  # kept for the controller's next run; the host does not read it


def nothing_declared() -> Declared:
    return Declared(ruleset="", pools=[], routes=[], vips=[], needs=[], devices=[], memo={})
