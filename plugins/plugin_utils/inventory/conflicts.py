"""Refuses farms that cannot stand side by side."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..model import LOCAL_DSCP, Farm, PortRange, Topology
from .faults import Faults


class _Use(NamedTuple):
    """A farm's use of some ports of an address, on behalf of a VIP."""

    address: str
    protocol: str
    ports: PortRange
    farm: Farm
    vip: str


def check_conflicts(farms: Sequence[Farm], faults: Faults) -> None:
    _check_clusters(farms, faults)
    at_vips = (
        _Use(vip, protocol, ports, farm, vip)
        for farm in farms
        for vip in farm.vips
        for protocol in farm.protocols
        for ports in farm.ports
    )
    for first, second, shared in _overlaps(at_vips):
        faults.add(
            f"{second.farm.variable}.ports",
            f"{shared} is also served by {first.farm.variable}; give one of them another VIP or port",
        )
    _check_reply_sources(farms, faults)
    _check_tags([farm for farm in farms if farm.topology is Topology.L3DR], faults)


def _check_clusters(farms: Sequence[Farm], faults: Faults) -> None:
    owners: dict[str, Farm] = {}
    for farm in farms:
        for vip in farm.held_addresses if farm.balancers else ():
            owner = owners.setdefault(vip, farm)
            if owner.balancers != farm.balancers:
                faults.add(
                    f"{farm.variable}.balancers",
                    f"{vip} would be held both here ({', '.join(farm.balancers)}) and for {owner.variable} "
                    f"({', '.join(owner.balancers)}); give both farms the same balancers, or another VIP",
                )


def _check_reply_sources(farms: Sequence[Farm], faults: Faults) -> None:
    """A stateless_nat reply shows only the backend's address and port, so nothing else may look like it."""
    uses = list(_at_backends(farm for farm in farms if farm.topology.needs_gateway))
    stateless = {use.address for use in uses if use.farm.topology is Topology.STATELESS_NAT}
    for first, second, shared in _overlaps(use for use in uses if use.address in stateless):
        if Topology.STATELESS_NAT in (first.farm.topology, second.farm.topology):
            same_farm = first.farm is second.farm
            faults.add(
                f"{second.farm.variable}.{'vips' if same_farm else 'backend_port'}",
                f"stateless_nat cannot tell whether a reply from {shared} is for {second.vip} or for {first.vip} "
                f"of {first.farm.variable}; give each VIP a farm with its own backend_port, or use dnat for both",
            )


def _check_tags(farms: Sequence[Farm], faults: Faults) -> None:
    by_tag: dict[int, list[_Use]] = defaultdict(list)
    taken: dict[str, set[int]] = defaultdict(set)
    for use in _at_backends(farms):
        by_tag[use.farm.dscp[use.vip]].append(use)
        taken[use.address].add(use.farm.dscp[use.vip])
    for tag, uses in by_tag.items():
        for first, second, shared in _overlaps(uses):
            if first.vip == second.vip:
                continue
            free = [other for other in LOCAL_DSCP if other not in taken[first.address]]
            cure = f'give the newer one a free tag, as in dscp: {{"{second.vip}": {free[-1]}}}' if free else "use dsr"
            faults.add(
                f"{second.farm.variable}.dscp",
                f"{second.vip} and {first.vip} of {first.farm.variable} both reach {shared} with the tag {tag}; {cure}",
            )


def _at_backends(farms: Iterable[Farm]) -> Iterator[_Use]:
    for farm in farms:
        for family in farm.families:
            for backend in farm.members_of(family):
                for vip in farm.vips_of(family):
                    for protocol in farm.protocols:
                        for ports in farm.ports_on(backend):
                            yield _Use(backend.addresses[family], protocol, ports, farm, vip)


def _overlaps(uses: Iterable[_Use]) -> Iterator[tuple[_Use, _Use, str]]:
    """Pairs that share a port, with a description of it; each pair of farms and VIPs once."""
    by_address: dict[tuple[str, str], list[_Use]] = defaultdict(list)
    for use in uses:
        by_address[use.address, use.protocol].append(use)
    reported = set()
    for group in by_address.values():
        for earlier, use in _overlapping_pairs(group):
            pair = frozenset({(earlier.farm.name, earlier.vip), (use.farm.name, use.vip)})
            if len(pair) == 2 and pair not in reported:
                reported.add(pair)
                shared = PortRange(use.ports.first, min(use.ports.last, earlier.ports.last))
                yield earlier, use, f"{use.address} {use.protocol} port {shared}"


def _overlapping_pairs(uses: list[_Use]) -> Iterator[tuple[_Use, _Use]]:
    """Within a topology only pairs with its widest use, since a thousand dnat farms may share a backend's port."""
    open_uses: dict[Topology, list[_Use]] = defaultdict(list)
    for use in sorted(uses, key=lambda use: use.ports):
        for topology, by_end in open_uses.items():
            del by_end[: bisect_left(by_end, use.ports.first, key=_last_port)]
            yield from ((earlier, use) for earlier in (by_end[-1:] if topology is use.farm.topology else by_end))
        insort(open_uses[use.farm.topology], use, key=_last_port)


def _last_port(use: _Use) -> int:
    return use.ports.last
