"""One task of the `backend` module."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from .balancer import Balancer
from .control import Order, parse_weight
from .waiting import carry_out_and_wait, listeners


def run_task(options: Mapping[str, Any], *, check: bool, warn: Callable[[str], None]) -> dict[str, Any]:
    weight = None if options["weight"] is None else parse_weight(options["weight"])
    given = {name: options[name] for name in ("farm", "state", "health", "reason", "allow_outage")}
    order = Order(backend=options["name"], weight=weight, **given)
    memberships = Balancer().memberships(order.farm, order.backend)
    changed = carry_out_and_wait(order, options["wait"], warn=warn, check=check, backend_counts=options["ask_backend"])
    farms = sorted({pool["farm"] for pool, _ in memberships})
    return {"changed": changed, "farms": farms, "listeners": listeners(memberships)}
