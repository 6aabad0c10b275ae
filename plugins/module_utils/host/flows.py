"""Cuts the tracked connections that a change has made unwelcome, and no others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from .commands import run
from .declared import Pool, family_of

_WITH_PORTS = ("tcp", "udp", "sctp")


class Flow(NamedTuple):
    protocol: str
    vip: str
    port: int | None
    backend: str
    backend_port: int | None


def cut_stale_flows(before: Iterable[Pool], after: Iterable[Pool]) -> None:
    old, new = _by_vip(before), _by_vip(after)
    changed = {vip for vip in old if old[vip] != new[vip]}
    for family in {family_of(vip) for vip in changed}:
        listing = run("conntrack", "-L", "-f", "ipv4" if family == "ip" else "ipv6", "--dst-nat", "-o", "save")
        doomed = []
        for line in listing.splitlines():
            entry = _options(line)
            flow = _flow(entry)
            if flow.vip in changed and _pool_of(flow, old[flow.vip]) and not may_stay(flow, new[flow.vip]):
                selectors = ("-p", "-s", "-d", "--sport", "--dport", "-w")
                doomed.append(" ".join(["-D", *(f"{key} {entry[key]}" for key in selectors if key in entry)]))
        if doomed:
            # A flow that ended meanwhile counts as an error.
            run("conntrack", "--load-file", "-", feed="\n".join(doomed) + "\n", check=False)


def may_stay(flow: Flow, pools: list[Pool]) -> bool:
    pool = _pool_of(flow, pools)
    if pool is None:
        return False
    for member in pool["members"]:
        if member["address"] == flow.backend and flow.backend_port == (member["port"] or flow.port):
            return member["state"] != "disabled"
    # Its backend has left. A connection ends by itself; a stream of datagrams might never.
    return flow.protocol in ("tcp", "sctp")


def _pool_of(flow: Flow, pools: list[Pool]) -> Pool | None:
    protocol = flow.protocol if flow.protocol in _WITH_PORTS else "other"
    for pool in pools:
        served = flow.port is None or any(first <= flow.port <= last for first, last in pool["ports"])
        if served and protocol in pool["protocols"]:
            return pool
    return None


def _by_vip(pools: Iterable[Pool]) -> dict[str, list[Pool]]:
    by_vip = defaultdict(list)
    for pool in pools:
        for vip in pool["vips"] if pool["table"] == "inet" else ():
            by_vip[vip].append(pool)
    return by_vip


def _options(line: str) -> dict[str, str]:
    words = line.split()[1:]
    return dict(zip(words[::2], words[1::2], strict=False))


def _flow(entry: dict[str, str]) -> Flow:
    port, backend_port = (int(entry[key]) if key in entry else None for key in ("--dport", "--reply-port-src"))
    # conntrack saves a translated destination as the option that would translate it again.
    return Flow(entry["-p"], entry["-d"], port, entry.get("-g") or entry["-r"], backend_port)
