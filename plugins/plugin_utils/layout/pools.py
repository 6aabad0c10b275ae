"""How one address family of one farm becomes a map and chains on one balancer."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from ...module_utils.host.buckets import table_size
from ...module_utils.host.declared import Family, Member, Pool
from ...module_utils.host.survey import Hop
from ..model import OTHER_PROTOCOLS, Backend, Farm, Scheduler, Topology
from .dispatch import Service, identifier

_HASH_SELECTORS = {
    "src_addr": "{family} saddr",
    "src_port": "th sport",
    "dst_addr": "{family} daddr",
    "dst_port": "th dport",
    "src_mac": "ether saddr",
    "dst_mac": "ether daddr",
}


@dataclass(frozen=True)
class Way:
    """What a rule must spell out to reach a backend, besides its address."""

    port: int | None
    device: str | None  # None leaves the choice to the routing table


@dataclass(frozen=True)
class Target:
    backend: Backend
    address: str
    way: Way
    chain: str


class PoolLayout:
    def __init__(self, farm: Farm, family: Family, hops: Mapping[str, Hop]) -> None:
        self.farm = farm
        self.family = family
        self.vips = farm.vips_of(family)
        self.name = f"{farm.topology}/{farm.name}/{family}"
        self.table = "inet" if farm.topology.tracks_connections else "netdev"
        # Only a disabled backend gets this far without a route.
        backends = [backend for backend in farm.members_of(family) if backend.addresses[family] in hops]
        self._hops = [hops[backend.addresses[family]] for backend in backends]
        self.devices = {hop["device"] for hop in self._hops}
        self.targets = [self._target(backend, hop) for backend, hop in zip(backends, self._hops, strict=True)]
        ways = {target.way for target in self.targets}
        # With one way to all backends the map gives an address; otherwise it gives the backend's own chain.
        self.way = ways.pop() if len(ways) == 1 else None
        self.translates = any(backend.port for backend in backends)
        self.hashed = farm.scheduler is Scheduler.HASH
        self.buckets = max(
            (
                table_size([backend.weight for backend in backends if backend.priority == tier], hashed=self.hashed)
                for tier in {backend.priority for backend in backends}
            ),
            default=table_size([], hashed=True),
        )
        # The name holds all that the declaration depends on, so a map is never declared anew under its old name.
        self.map = f"pool/{farm.name}/{family}/{self.buckets}" + ("" if self.way else "/chains")

    @cached_property
    def is_routed(self) -> bool:
        """Rewritten packets follow the routing table, unless all backends are on one link."""
        rewrites = self.farm.topology in (Topology.STATELESS_NAT, Topology.L3DR)
        return rewrites and (len(self.devices) > 1 or any(hop["gateway"] for hop in self._hops))

    def chain(self, protocol: str) -> str:
        return f"{self.name}/{protocol}"

    def reply_chain(self, protocol: str) -> str:
        return f"{self.name}/{protocol}/reply"

    def hash_key(self, protocol: str) -> str:
        fields = [field for field in self.farm.hash_on if protocol != OTHER_PROTOCOLS or not field.endswith("_port")]
        return " . ".join(_HASH_SELECTORS[field].format(family=self.family) for field in fields or ["src_addr"])

    def services(self) -> Iterator[Service]:
        for protocol in self.farm.protocols:
            for vip in self.vips:
                for ports in self.farm.ports:
                    yield Service(vip, protocol, ports, self.chain(protocol))

    def backend_services(self) -> Iterator[Service]:
        for protocol in self.farm.protocols:
            for target in self.targets:
                for ports in self.farm.ports_on(target.backend):
                    yield Service(target.address, protocol, ports, self.reply_chain(protocol))

    def declare(self, unready: Collection[str]) -> Pool:
        return Pool(
            farm=self.farm.name,
            topology=str(self.farm.topology),
            vips=self.vips,
            protocols=list(self.farm.protocols),
            ports=[list(ports) for ports in self.farm.ports],
            table=self.table,
            map=self.map,
            buckets=self.buckets,
            hashed=self.hashed,
            members=[
                Member(
                    name=target.backend.name,
                    address=target.address,
                    port=target.backend.port,
                    weight=target.backend.weight,
                    priority=target.backend.priority,
                    state=str(target.backend.state),
                    ready=target.backend.name not in unready,
                    value=target.address if self.way else {"goto": {"target": target.chain}},
                )
                for target in self.targets
            ],
        )

    def _target(self, backend: Backend, hop: Hop) -> Target:
        address = backend.addresses[self.family]
        device = None if self.farm.topology.tracks_connections or self.is_routed else hop["device"]
        chain = f"{self.name}/to/{identifier(address)}" + (f"/{backend.port}" if backend.port else "")
        return Target(backend, address, Way(backend.port, device), chain)
