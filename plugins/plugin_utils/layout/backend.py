"""Every decision behind one backend's set-up."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypedDict

from ...module_utils.host.declared import FAMILY_NAMES, Family, Need, Vip, family_of
from ...module_utils.host.survey import Survey
from ..model import OTHER_PROTOCOLS, Plan, PortRange, Topology
from .dispatch import identifier


class Duty(TypedDict):
    """One VIP that a backend answers for by itself. The host remembers these from run to run."""

    farm: str
    topology: str
    vip: str
    address: str
    protocols: list[str]
    ports: list[list[int]]
    tag: int | None
    balancers: list[str]


@dataclass(frozen=True)
class Rewrite:
    """Replies to requests for `destination`, with `tag` if there is one, get the VIP as their source."""

    family: Family
    vip: str
    destination: str
    protocol: str
    ports: list[PortRange]
    tag: int | None
    flows: str


def duties_of(plan: Plan, host: str) -> list[Duty]:
    return [
        Duty(
            farm=farm.name,
            topology=str(farm.topology),
            vip=vip,
            address=address,
            protocols=list(farm.protocols),
            ports=[list(ports) for ports in farm.ports],
            tag=farm.dscp[vip] if farm.topology is Topology.L3DR else None,
            balancers=list(farm.balancers),
        )
        for farm, backend in plan.memberships(host)
        if farm.topology.replies_directly
        for family, address in sorted(backend.addresses.items())
        for vip in farm.vips_of(family)
    ]


def leftovers(remembered: Iterable[Duty], current: Sequence[Duty]) -> list[Duty]:
    same = [{**duty, "balancers": None} for duty in current]
    return [duty for duty in remembered if {**duty, "balancers": None} not in same]


class BackendLayout:
    def __init__(self, duties: Sequence[Duty]) -> None:
        self._duties = duties
        self._loopback = sorted({duty["vip"] for duty in duties if duty["topology"] == Topology.DSR})
        self.loopback_vips = {family: [v for v in self._loopback if family_of(v) == family] for family in FAMILY_NAMES}
        self.rewrites = [
            _rewrite(duty, protocol)
            for duty in duties
            for protocol in duty["protocols"]
            # Behind dsr only a UDP server on the wildcard address answers from the wrong source.
            if duty["topology"] == Topology.L3DR or protocol == "udp"
        ]
        self.flow_sets = list({rewrite.flows: rewrite for rewrite in self.rewrites}.values())

    def vips(self) -> list[Vip]:
        return [Vip(address=vip, device="lo", probe=False) for vip in self._loopback]

    def needs(self, survey: Survey) -> list[Need]:
        needs = [Need(kind="quiet_arp", device="all")] if self.loopback_vips["ip"] else []
        routed = {name: device for name, device in survey["devices"].items() if device["routed"]}
        addresses = {duty["address"] for duty in self._duties if family_of(duty["address"]) == "ip"}
        # With a second interface, the way back to a client need not be the one that its requests come in by.
        if len(routed) > 1:
            arriving = [name for name in sorted(routed) if addresses.intersection(routed[name]["addresses"])]
            needs += [Need(kind="loose_source", device=name) for name in arriving]
        return needs


def _rewrite(duty: Duty, protocol: str) -> Rewrite:
    return Rewrite(
        family=family_of(duty["vip"]),
        vip=duty["vip"],
        destination=duty["vip"] if duty["tag"] is None else duty["address"],
        protocol=protocol,
        ports=[PortRange(*ports) for ports in duty["ports"]],
        tag=duty["tag"],
        flows=f"flows/{identifier(duty['vip'])}" + ("/other" if protocol == OTHER_PROTOCOLS else ""),
    )
