"""Picks the one balancer of a cluster that answers for each VIP."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils.host.survey import Survey
from ..model import Farm, Plan


class Holders:
    def __init__(self, plan: Plan, surveys: Mapping[str, Survey]) -> None:
        self._plan = plan
        self._surveys = surveys
        self._holding = {name: set(survey["held"]) for name, survey in surveys.items()}
        self._awaiting = {name: set(survey["declared_vips"]) for name, survey in surveys.items()}
        self._known_macs = {device["mac"] for survey in surveys.values() for device in survey["devices"].values()}

    def of(self, farm: Farm, vip: str) -> str | None:
        """Whoever has it keeps it, so that a new balancer moves no connection. A new VIP goes to the first by name."""
        for having in (self._holding, self._awaiting):
            for balancer in farm.balancers:
                if vip in having.get(balancer, ()):
                    return balancer
        return None if self.stranger(farm, vip) else farm.balancers[0]

    def stranger(self, farm: Farm, vip: str) -> str | None:
        """The MAC that answers for the VIP, if it is not of a balancer that this run has seen."""
        survey = self._surveys.get(farm.balancers[0])
        mac = survey["answered_by"].get(vip) if survey else None
        return None if mac in self._known_macs else mac

    def may_be_a_peer(self, farm: Farm) -> bool:
        return any(balancer not in self._surveys for balancer in farm.balancers)
