"""Reads how balancers stand in for each other, and refuses farms that could not work that way."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..model import Bgp, Cluster, Farm, Host, Neighbour, Topology, Vrrp
from . import values
from .faults import BadValueError, Faults, RefusedError
from .settings import Key, read_settings, shaped
from .shapes import Table, Text

_ASN = values.integer(1, 2**32 - 1)


@shaped(Text('up to 80 ASCII characters, without `"` and `\\`'))
def _password(value: object) -> str:
    if (
        isinstance(value, bool)
        or not isinstance(value, str | int)
        or not re.fullmatch(r"[ !#-\[\]-~]{1,80}", str(value))
    ):
        raise BadValueError('is not allowed; give up to 80 ASCII characters without " and \\')
    return str(value)


VRRP_KEYS = {
    "id": Key(values.integer(1, 255), about="The virtual router id.", unless_given="from the group's name"),
    "interval": Key(
        values.duration(0.05, 40),
        Vrrp().interval,
        about="Between adverts. A balancer is given up after about 3.6 of them.",
    ),
    "multicast": Key(values.boolean, False, about="`true` sends adverts to VRRP's group instead of to each peer."),
}
BGP_KEYS = {
    "as": Key(_ASN, required_like="65001", about="The balancers' AS number."),
    "peers": Key(
        values.addresses,
        required_like="[192.0.2.1]",
        about="The routers, with one for each family that has VIPs. They may differ from balancer to balancer.",
    ),
    "peer_as": Key(_ASN, about="The routers' AS number.", unless_given="`as`"),
    "password": Key(
        _password, about="For TCP MD5. It is kept only in `/etc/nftfarm/bird.conf`, which root alone can read."
    ),
    "bfd": Key(
        values.boolean,
        True,
        about="300 ms, three times. Without it, a dead balancer gets traffic until BGP's hold time ends.",
    ),
}


@shaped(Table("lb_vrrp", VRRP_KEYS))
def vrrp(value: object) -> Vrrp:
    return Vrrp(**_nested(value, VRRP_KEYS))


@shaped(Table("lb_bgp", BGP_KEYS))
def bgp(value: object) -> Bgp:
    found = _nested(value, BGP_KEYS)
    neighbours = (Neighbour(peer, found["peer_as"] or found["as"], found["password"]) for peer in found["peers"])
    return Bgp(found["as"], tuple(neighbours), found["bfd"])


def _nested(value: object, keys: Mapping[str, Key]) -> dict[str, Any]:
    faults = Faults()
    if not isinstance(value, Mapping):
        raise BadValueError(f"is not a mapping; its keys are {', '.join(keys)}")
    # A misspelt key, or a mapping where none belongs, may hold the password.
    given = {key: _without_mappings(item) if key in keys else "..." for key, item in value.items()}
    settings = read_settings("", given, keys, faults)
    try:
        faults.refuse_if_any()
    except RefusedError as refusal:
        raise BadValueError(*(fault.removeprefix(".") for fault in refusal.faults)) from None
    return settings


def _without_mappings(value: object) -> object:
    if isinstance(value, list):
        return [_without_mappings(item) for item in value]
    return dict.fromkeys(value, "...") if isinstance(value, Mapping) else value


def find_clusters(farms: Sequence[Farm], hosts: Mapping[str, Host], faults: Faults) -> dict[str, Cluster]:
    clusters: dict[str, Cluster] = {}
    for farm in farms:
        if not (cluster := _cluster(farm, [hosts[name] for name in farm.balancers], faults)):
            continue
        for name in cluster.members:
            if (other := clusters.setdefault(name, cluster)).members != cluster.members:
                faults.add(
                    f"{farm.variable}.balancers",
                    f"{name} would fail over both within {cluster.group} and within {other.group}; "
                    "give the two groups the same hosts, or none in common",
                )
        if cluster.failover == "bgp":
            _check_for_ecmp(farm, faults)
    return clusters


def _cluster(farm: Farm, members: list[Host], faults: Faults) -> Cluster | None:
    if not members:
        return None
    first, where = members[0], f"of the group {farm.cluster_group}"
    for variable, own_values in (
        ("lb_failover", [failover_of(host) for host in members]),
        ("lb_gateway", [host.gateway for host in members]),
        ("lb_vrrp", [host.vrrp for host in members]),
    ):
        if other := next((h for h, value in zip(members, own_values, strict=True) if value != own_values[0]), None):
            faults.add(f"{variable} {where}", f"differs between {first.name} and {other.name}; set it for the group")
    failover = failover_of(first)
    if failover == "none" or (failover == "vrrp" and len(members) == 1):
        return None
    for host in members:
        if not host.agent:
            faults.add(f"lb_agent of {host.name}", f"false leaves {failover} blind; drop it, or set lb_failover: none")
        if failover == "bgp" and not host.bgp:
            faults.add(f"lb_bgp of {host.name}", "is missing; add it, like {as: 65001, peers: [192.0.2.1]}")
        if failover == "bgp" and host.gateway:
            faults.add(f"lb_gateway {where}", "cannot move without VRRP; give the backends a route to each balancer")
    return Cluster("bgp" if failover == "bgp" else "vrrp", farm.balancers, farm.cluster_group)


def failover_of(host: Host) -> str:
    return host.failover or ("bgp" if host.bgp else "vrrp")


def _check_for_ecmp(farm: Farm, faults: Faults) -> None:
    if farm.topology.tracks_connections:
        cure = "give the farm other balancers" if farm.topology is Topology.LOCAL else "use dsr, l3dr or tunnel"
        faults.add(
            f"{farm.variable}.topology",
            f"{farm.topology} ties a connection to one balancer, and with BGP the router may move it; {cure}",
        )
    fields = (*farm.hash_on, *(farm.persistence.by if farm.persistence else ()))
    if field := next((field for field in fields if field.endswith("_mac")), None):
        faults.add(
            f"{farm.variable}.hash_on", f"{field} differs from balancer to balancer; hash on addresses and ports"
        )
