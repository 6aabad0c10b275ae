"""Puts together what each host is told to be."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils.host.declared import Agent, Declared, Vip, backend_key, nothing_declared
from ...module_utils.host.sockets import Listener
from ...module_utils.host.survey import Questions, Survey
from ..layout.backend import BackendLayout, Duty
from ..layout.balancer import BalancerLayout
from ..layout.rendering import render
from ..model import Plan
from .features import features_of, tunnel_features
from .holders import Holders
from .journal import Journal
from .memo import Visits, farms_in, remember_farm, remember_set_up


def balancer_questions(plan: Plan, host: str) -> Questions:
    farms = plan.served_by(host)
    backends = {address for farm in farms for backend in farm.members for address in backend.addresses.values()}
    first_for = {vip for farm in farms if farm.balancers[0] == host for vip in farm.held_addresses}
    return Questions(
        destinations=sorted(backends.union(*(farm.held_addresses for farm in farms))),
        sources=[],
        probes=sorted(first_for) if plan.hosts[host].probe_vips else [],
        members={
            f"{farm.name}/{family}": [backend_key(b.addresses[family], b.port) for b in farm.members_of(family)]
            for farm in farms
            if not farm.topology.tracks_connections
            for family in farm.families
        },
        listeners=[],
        features=sorted({feature for farm in farms for feature in features_of(farm)}),
    )


def backend_questions(plan: Plan, host: str, listeners: Sequence[Listener] = ()) -> Questions:
    behind = [(farm, backend) for farm, backend in plan.memberships(host) if farm.topology.needs_gateway]
    return Questions(
        destinations=sorted(
            {item for farm, _ in behind for name in farm.balancers for item in plan.hosts[name].addresses}
        ),
        sources=sorted({address for _, backend in behind for address in backend.addresses.values()}),
        probes=[],
        members={},
        listeners=list(listeners),
        features=sorted({name for farm, _ in plan.memberships(host) for name in tunnel_features(farm)}),
    )


def declare_balancer(journal: Journal, host: str) -> Declared:
    plan, surveys = journal.plan, journal.surveys("balancer")
    survey, farms = surveys[host], plan.served_by(host)
    layout = BalancerLayout(plan.hosts[host], farms, survey)
    holders = Holders(plan, surveys)
    visits = Visits(journal.reached("attempted"), journal.surveyed("backend"), journal.reached("prepared"))
    previous, settings = farms_in(survey), plan.hosts[host]
    memos = {farm.name: remember_farm(farm, previous.get(farm.name), visits, agent=settings.agent) for farm in farms}
    held = sorted({vip for farm in farms for vip in farm.held_addresses if holders.of(farm, vip) == host})
    hops = survey["hops"]
    return Declared(
        ruleset=render("balancer", layout),
        pools=[pool.declare(memos[pool.farm.name]["unready"], layout.probes.priorities) for pool in layout.pools],
        routes=[sets for family in layout.stateless.routes.values() for sets in family],
        vips=[
            Vip(address=vip, device=hops[vip]["device"] if vip in hops else "lo", probe=settings.probe_vips)
            for vip in held
        ],
        needs=layout.needs(),
        devices=layout.named_devices(),
        mtus=layout.links.mtus,
        lists=layout.access.lists,
        tunnels=layout.tunnels(),
        modules=layout.modules(),
        agent=Agent(metrics=list(settings.metrics_listen or ())) if settings.agent else None,
        most_pins=layout.most_pins,
        memo={
            "farms": memos,
            "set_up": remember_set_up(plan, host, survey, journal.reached("released")),
            "buckets": {pool.id: pool.buckets for pool in layout.pools if pool.mode == "handover"},
        },
    )


def declare_backend(duties: Sequence[Duty], survey: Survey) -> Declared | None:
    if not duties:
        return None
    layout = BackendLayout(duties, survey)
    return {
        **nothing_declared(),
        "ruleset": render("backend", layout) if layout.has_rules else "",
        "vips": layout.vips(),
        "needs": layout.needs(),
        "tunnels": layout.tunnels,
        "memo": {"duties": list(duties)},
    }
