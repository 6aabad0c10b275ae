"""What a balancer remembers for the next run: facts that the inventory forgets when a line is deleted."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TypedDict

from ...module_utils.host.survey import Survey
from ..model import Farm, Plan, Topology


class FarmMemo(TypedDict):
    group: str
    setup: str  # what a backend must have been prepared for
    ready: list[str]
    unready: list[str]


def farms_in(survey: Survey) -> dict[str, FarmMemo]:
    farms: dict[str, FarmMemo] = survey["memo"].get("farms", {})
    return farms


def set_up_backends(survey: Survey) -> Iterator[tuple[str, str]]:
    """The farm and name of each backend that may still hold a VIP or rules."""
    return ((farm, host) for farm, hosts in survey["memo"].get("set_up", {}).items() for host in hosts)


def remember_farm(
    farm: Farm, previous: FarmMemo | None, prepared: Collection[str], attempted: Collection[str]
) -> FarmMemo:
    """A backend that this run could not prepare waits outside the pool, unless it already serves this set-up."""
    setup = repr((str(farm.topology), farm.vips, farm.protocols, [str(ports) for ports in farm.ports], farm.dscp))
    served = previous["ready"] if previous and previous["setup"] == setup else []
    waited = previous["unready"] if previous else []
    hosts = [backend.name for backend in farm.members if backend.managed and farm.topology is not Topology.SNAT]
    unready = [
        host for host in hosts if host not in prepared and host not in served and (host in attempted or host in waited)
    ]
    return FarmMemo(
        group=farm.group, setup=setup, ready=[host for host in hosts if host not in unready], unready=unready
    )


def remember_set_up(plan: Plan, balancer: str, survey: Survey, released: Collection[str]) -> dict[str, list[str]]:
    pairs = {
        (farm.name, backend.name)
        for farm in plan.served_by(balancer)
        if farm.topology.replies_directly
        for backend in farm.members
        if backend.managed
    }
    pairs.update((farm, host) for farm, host in set_up_backends(survey) if host in plan.hosts and host not in released)
    by_farm: dict[str, list[str]] = {}
    for farm, host in sorted(pairs):
        by_farm.setdefault(farm, []).append(host)
    return by_farm
