"""Holds the plan against what one backend has reported, before it changes."""

from __future__ import annotations

from collections.abc import Mapping
from ipaddress import ip_address

from ...module_utils.host.declared import family_of
from ...module_utils.host.survey import OUTSIDE, Survey
from ..inventory.faults import Faults
from ..model import Backend, Farm, Plan, Topology
from .features import check_features, tunnel_features
from .holders import Holders


def check_backend(plan: Plan, host: str, survey: Survey, balancers: Mapping[str, Survey], faults: Faults) -> None:
    own = {address for device in survey["devices"].values() for address in device["addresses"]}
    holders = Holders(plan, balancers)
    check_features((farm for farm, _ in plan.memberships(host)), tunnel_features, host, survey, faults)
    for farm, backend in plan.memberships(host):
        verify = farm.topology.needs_gateway and plan.hosts[host].verify_replies and host not in farm.balancers
        if not (verify or farm.topology.replies_directly):
            continue
        for family in backend.addresses.keys() & set(farm.families):
            address = backend.addresses[family]
            if address not in own:
                faults.add(
                    f"{farm.variable}: lb_address of {host}",
                    f"{address} is not an address of that host; set lb_address to the one that balancers should use",
                )
            elif verify:
                balancer = holders.of(farm, farm.vips_of(family)[0]) or farm.balancers[0]
                if detour := _detour(address, survey, plan.hosts[balancer].addresses, balancers.get(balancer)):
                    faults.add(
                        f"{farm.variable}.topology",
                        f"{farm.topology} needs replies to pass {balancer}, but those of {host} ({address}) would "
                        f"bypass it: {detour}; route them through {balancer}, or use snat "
                        "(if policy routing elsewhere does this, set lb_verify_replies: false for the backend)",
                    )
                _check_login(farm, backend, address, survey, faults)


def _detour(address: str, survey: Survey, known: tuple[str, ...], balancer: Survey | None) -> str | None:
    """Why replies miss the balancer, as far as the two hosts' routing tables show it."""
    reply = survey["replies"].get(address)
    gateways = (
        [reply["gateway"]] if reply else [item for item in survey["gateways"] if family_of(item) == family_of(address)]
    )
    route = f"its default route is via {reply['gateway'] or reply['device']}" if reply else "it has no route through it"
    if not balancer or not balancer["devices"]:
        # Without the balancer's own report, only a gateway that is plainly another host on its link is wrong.
        near = [item for item in known if (hop := survey["hops"].get(item)) and not hop["gateway"]]
        global_gateways = not any(item and ip_address(item).is_link_local for item in gateways)
        same_family = any(family_of(item) == family_of(address) for item in near)
        return route if same_family and global_gateways and set(gateways).isdisjoint(known) else None
    addresses = {*balancer["held"], *(item for device in balancer["devices"].values() for item in device["addresses"])}
    towards, outside = balancer["hops"].get(address), balancer["hops"].get(OUTSIDE[family_of(address)])
    if not towards or not addresses.isdisjoint(gateways):
        return None
    if not towards["gateway"] or not gateways:
        return route
    # A router that the balancer itself sends outside traffic to does not send that traffic back.
    return f"it is behind {towards['gateway']}, the balancer's own way out" if towards == outside else None


def _check_login(farm: Farm, backend: Backend, address: str, survey: Survey, faults: Faults) -> None:
    login = survey["login"]
    if not login or farm.topology is not Topology.STATELESS_NAT or "tcp" not in farm.protocols:
        return
    hop, reply = survey["hops"].get(login["client"]), survey["replies"].get(address)
    served = login["address"] == address and any(ports.covers(login["port"]) for ports in farm.ports_on(backend))
    if served and hop and hop == reply:
        faults.add(
            f"{farm.variable}.ports",
            f"stateless_nat would take the SSH connection to {backend.name} (port {login['port']}) for the farm's; "
            "leave that port out, or give the backend a second address as lb_address",
        )
