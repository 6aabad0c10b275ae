"""The whole cluster at a glance, and what its balancers disagree on."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping

from ...module_utils.command.status import Status
from ...module_utils.command.table import role


def report(printed: Mapping[str, str]) -> dict[str, list[str]]:
    statuses: dict[str, Status] = {str(name): json.loads(text) for name, text in printed.items() if text}
    problems = [f"{name} gave no status" for name in printed if name not in statuses]
    table = [f"{name} {_role(status)}" for name, status in statuses.items()]
    views: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name, status in statuses.items():
        problems += _troubles(name, status, statuses)
        for farm in status["farms"]:
            for backend in farm["backends"]:
                view = f"{backend['health']}, {backend['state']}, weight {backend['weight']}, {backend['share']:.0%}"
                views[farm["name"], f"{backend['name']} ({backend['address']})"][name] = view
    for (farm_name, backend_name), by_balancer in sorted(views.items()):
        serving = [name for name, status in statuses.items() if farm_name in (farm["name"] for farm in status["farms"])]
        seen = {name: by_balancer.get(name, "not listed") for name in serving}
        if len(set(seen.values())) == 1:
            table.append(f"{farm_name}: {backend_name}: {seen[serving[0]]}")
        else:
            table.append(f"{farm_name}: {backend_name}: " + "; ".join(f"{view} on {n}" for n, view in seen.items()))
            problems.append(table[-1])
    return {"table": table, "disagreements": list(dict.fromkeys(problems))}


def _role(status: Status) -> str:
    return role(status["cluster"]["own"]) if status["cluster"] else "is on its own"


def _troubles(name: str, status: Status, statuses: Mapping[str, Status]) -> Iterator[str]:
    if status["agent"] == "stopped":
        yield f"the agent of {name} is stopped"
    if not (cluster := status["cluster"]):
        return
    yield from (f"{name} does not hear {peer}" for peer, condition in cluster["peers"].items() if not condition)
    members = sorted({name, *cluster["peers"]} & statuses.keys())
    for member in members:
        # The report of an earlier release has no addresses.
        theirs = (statuses[member]["cluster"] or cluster).get("addresses", ())
        if lacking := sorted(set(theirs).difference(cluster.get("addresses", theirs))):
            yield f"{name} would not serve {', '.join(lacking)}, as {member} would; run site.yml on both"
    serving = [member for member in members if _role(statuses[member]) == "serves"]
    if len(serving) > 1 and cluster["failover"] == "vrrp":
        yield f"{' and '.join(serving)} all hold the VIPs"
    elif not serving and len(members) > len(cluster["peers"]):
        yield f"none of {', '.join(members)} serves"
