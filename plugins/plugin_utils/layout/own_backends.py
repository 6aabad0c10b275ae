"""The snat farms of a cluster in which a balancer is a backend too."""

from __future__ import annotations

from typing import NamedTuple

from .cluster import ClusterLayout
from .links import Links
from .pools import PoolLayout, Target
from .tracked import TrackedLayout


class OwnBackend(NamedTuple):
    pool: PoolLayout
    target: Target
    sources: list[str]  # they move with the VIP


def own_backends(tracked: TrackedLayout, links: Links, cluster: ClusterLayout | None) -> list[OwnBackend]:
    if not cluster or not cluster.copies_connections:
        return []
    moving = {vip["address"] for vip in cluster.floating}
    found = (
        OwnBackend(pool, target, tracked.sources(pool, target) or tracked.sources(pool))
        for pool in tracked.with_sources
        for target in pool.targets
        if target.address in links.own
    )
    return [backend for backend in found if backend.sources and moving.issuperset(backend.sources)]
