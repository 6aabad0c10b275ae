"""Every decision behind one balancer's ruleset. The templates only spell them out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...module_utils.host.declared import FAMILY_NAMES, Family, Need, RouteSets, family_of
from ...module_utils.host.survey import OUTSIDE, Survey
from ..model import Farm, Host, Topology
from .dispatch import Dispatch, Service, device_identifier, dispatches
from .leaving import Leaving
from .pools import PoolLayout
from .probes import ProbeLayout

# Up to here, comparing with each service in turn is quicker than a lookup.
MOST_DIRECT_MATCHES = 4


@dataclass(frozen=True)
class Ingress:
    device: str
    chain: str
    takes_replies: bool  # stateless_nat backends are behind it
    passes_vips: dict[Family, list[str]]  # VIPs whose dsr or l3dr backends may answer through this host


@dataclass(frozen=True)
class Guard:
    """Keeps forwarding that we turned on from making the host a router for everyone."""

    family: Family
    devices: list[str]
    backends: list[str]  # those whose own traffic goes through this host


class BalancerLayout:
    def __init__(self, host: Host, farms: Sequence[Farm], survey: Survey) -> None:
        self._host = host
        self._survey = survey
        leaving = Leaving(farms, survey)
        self.pools = [
            PoolLayout(farm, family, host, survey, leaving.of(farm, family))
            for farm in farms
            for family in farm.families
        ]
        self.probes = ProbeLayout(self.pools)
        self.most_pins = host.max_pins
        self.pinnings = sorted({p.pinning(name) for p in self.pools if p.pins_flows for name in p.farm.protocols})
        self.stateless = [pool for pool in self.pools if pool.table == "netdev"]
        self.tracked = [pool for pool in self.pools if pool.table == "inet"]
        self._rewriting_replies = self._pools_of(Topology.STATELESS_NAT)
        self._behind = {t.address for pool in self.pools if pool.farm.topology.needs_gateway for t in pool.targets}
        self.devices = sorted(name for name, device in survey["devices"].items() if device["routed"])
        self.forwarded = _families(
            pool for pool in self.pools if pool.is_routed or not pool.farm.topology.replies_directly
        )
        self.guards = [guard for family in self.forwarded if (guard := self._guard(family))]
        self.ingresses = [self._ingress(device) for device in self.devices] if self.stateless else []

        self.direct_matches = self._direct_matches()
        self.to_stateless = dispatches("vip", (item for pool in self.stateless for item in pool.services()))
        self.to_tracked = dispatches("vip", (item for pool in self.tracked for item in pool.services()))
        self.to_masquerade = dispatches(
            "snat",
            (item._replace(chain="snat/source") for pool in self._pools_of(Topology.SNAT) for item in pool.services()),
        )
        self.to_meters = dispatches(
            "count",
            (item._replace(chain=f"{p.name}/count") for p in self.tracked if p.metered for item in p.services()),
        )
        replies = [item for pool in self._rewriting_replies for item in pool.backend_services()]
        self.to_replies = dispatches("reply", replies)
        self.to_bypass = self._bypass(replies)
        self.bypass_families = [dispatch.family for dispatch in self.to_bypass]
        self.own_addresses = self._own_addresses()
        self.routes = self._route_sets()
        self.guarded_vips = self._guarded_vips()

    def lookups(self, ingress: Ingress) -> list[tuple[Dispatch, str]]:
        """The maps that a packet meets in turn, each with the end that it is keyed by: "s" or "d"."""
        matched = {pool.family for pool, _ in self.direct_matches}
        return [
            *((table, "d") for table in self.to_stateless if table.family not in matched),
            *((table, "s") for table in self.to_replies if ingress.takes_replies),
            # After direct matches, only a packet whose bucket is empty still needs its farm's chain.
            *((table, "d") for table in self.to_stateless if table.family in matched),
            *((table, "d") for table in self.to_bypass),
        ]

    device_identifier = staticmethod(device_identifier)

    def needs(self) -> list[Need]:
        needs = [
            Need(kind="forward_ip" if family == "ip" else "forward_ip6", device=device)
            for family in self.forwarded
            for device in self.devices
        ]
        # What the route mirror cannot place goes to the kernel's routing with a VIP, a local address, as its source.
        from_vips = {device for pool in self._rewriting_replies if pool.family == "ip" for device in pool.devices}
        for ingress in self.ingresses:
            forwards = "ip" in (*self.forwarded, *self._survey["devices"][ingress.device]["forwards"])
            if ingress.device in from_vips or (forwards and "ip" in ingress.passes_vips):
                needs.append(Need(kind="local_source", device=ingress.device))
                needs.append(Need(kind="loose_source", device=ingress.device))
        return needs

    def _pools_of(self, topology: Topology) -> list[PoolLayout]:
        return [pool for pool in self.pools if pool.farm.topology is topology]

    def _outside_device(self, family: Family) -> str | None:
        hop = self._survey["hops"].get(OUTSIDE[family])
        return hop["device"] if hop else None

    def _guard(self, family: Family) -> Guard | None:
        devices = [device for device in self.devices if family not in self._survey["devices"][device]["forwards"]]
        if self._host.router or not devices:
            return None
        return Guard(family, devices, sorted(address for address in self._behind if family_of(address) == family))

    def _ingress(self, device: str) -> Ingress:
        passes: dict[Family, set[str]] = {}
        for pool in self.stateless:
            if pool.farm.topology.replies_directly and device in pool.devices:
                inside = len(self.devices) > 1 and device != self._outside_device(pool.family)
                if inside or any(target.address in self._behind for target in pool.targets):
                    passes.setdefault(pool.family, set()).update(pool.vips)
        return Ingress(
            device=device,
            chain=f"ingress/{device_identifier(device)}",
            takes_replies=any(device in pool.devices for pool in self._rewriting_replies),
            passes_vips={family: sorted(passes[family]) for family in sorted(passes)},
        )

    def _direct_matches(self) -> list[tuple[PoolLayout, Service]]:
        matches = []
        for family in FAMILY_NAMES:
            found = [(pool, item) for pool in self.stateless if pool.family == family for item in pool.services()]
            if len(found) <= MOST_DIRECT_MATCHES and not any(
                pool.mode == "sticky" or pool.metered for pool, _ in found
            ):
                matches += found
        return matches

    def _bypass(self, replies: list[Service]) -> list[Dispatch]:
        """Where this host routes for others, connections straight to a backend must not be taken for the farm's."""
        closed = {guard.family for guard in self.guards if guard.devices == self.devices}
        open_to = [item for item in replies if family_of(item.address) not in closed]
        return dispatches("bypass", (item._replace(chain=f"bypass/{family_of(item.address)}/note") for item in open_to))

    def _own_addresses(self) -> dict[Family, list[str]]:
        """What the backends of stateless farms see as the source of this host's own connections."""
        own: dict[Family, set[str]] = {family: set() for family in FAMILY_NAMES}
        for family, device in {(pool.family, device) for pool in self.stateless for device in pool.devices}:
            own[family].update(_routable(self._survey["devices"][device]["addresses"], family))
        return {family: sorted(addresses) for family, addresses in own.items()}

    def _route_sets(self) -> dict[Family, list[RouteSets]]:
        families = {
            *_families(pool for pool in self.stateless if pool.is_routed),
            *_families(self._rewriting_replies),
            *(family for ingress in self.ingresses for family in ingress.passes_vips),
        }
        ethernet = [device for device in self.devices if self._survey["devices"][device]["mac"]]
        return {
            family: [
                RouteSets(
                    family=family,
                    device=device,
                    on_link=f"route/{family}/{device_identifier(device)}/link",
                    gateways=f"route/{family}/{device_identifier(device)}/via",
                )
                # Most replies leave by the default route.
                for device in sorted(ethernet, key=lambda device: device != self._outside_device(family))
            ]
            for family in sorted(families)
        }

    def _guarded_vips(self) -> dict[Family, list[str]]:
        own = {address for device in self._survey["devices"].values() for address in device["addresses"]}
        vips = sorted({vip for pool in self.pools for vip in pool.vips} - own)
        return {family: found for family in FAMILY_NAMES if (found := [v for v in vips if family_of(v) == family])}


def _families(pools: Iterable[PoolLayout]) -> list[Family]:
    return sorted({pool.family for pool in pools})


def _routable(addresses: Iterable[str], family: Family) -> Iterator[str]:
    return (address for address in addresses if family_of(address) == family and not address.startswith("fe80:"))
