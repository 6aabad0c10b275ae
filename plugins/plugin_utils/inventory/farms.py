"""Reads one lb_farm_* variable into a Farm."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

import netaddr

from ..model import (
    ALL_PORTS,
    BALANCERS,
    FARM_PREFIX,
    HASH_FIELDS,
    LOCAL_DSCP,
    OTHER_PROTOCOLS,
    PORT_PROTOCOLS,
    Backend,
    Farm,
    PortRange,
    Scheduler,
    Topology,
)
from . import values
from .faults import BadValueError, Faults, shown, suggest
from .hosts import HostReader, read_unmanaged
from .settings import Key, read_settings

# The name goes into nft identifiers, where nothing can be quoted.
_FARM_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}")


def _dscp_tag(value: object) -> int:
    tag = values.integer(0, 63)(value)
    if tag not in LOCAL_DSCP:
        raise BadValueError(f"{tag} is not a local-use code point; use one of {', '.join(map(str, LOCAL_DSCP))}")
    return tag


def _dscp_by_vip(value: object) -> dict[str, int]:
    if not isinstance(value, Mapping):
        raise BadValueError(f"{shown(value)} is not a mapping; write it like {{192.0.2.10: 7}}")
    return {values.address(vip): _dscp_tag(tag) for vip, tag in value.items()}


def _default_dscp(vip: str) -> int:
    # From the VIP alone, so that no other farm can move it. A prime keeps .10, .20 and ::100, ::110 apart.
    return LOCAL_DSCP[int(netaddr.IPAddress(vip)) % 13]


def _as_list(value: object) -> list[object]:
    if value is None:
        return []
    return list(value) if isinstance(value, list) else [value]


FARM_KEYS = {
    "vips": Key(values.addresses, required_like="[192.0.2.10]"),
    "ports": Key(values.ports, required_like="[80, 443]"),
    "protocols": Key(values.choices((*PORT_PROTOCOLS, "all")), ("tcp",)),
    "topology": Key(values.choice(Topology), Topology.SNAT),
    "scheduler": Key(values.choice(Scheduler), Scheduler.HASH),
    "hash_on": Key(values.choices(HASH_FIELDS), ("src_addr", "src_port")),
    "hash_seed": Key(values.integer(1, 2**32 - 1), 0x6E667466),
    "backend_port": Key(values.port),
    "dscp": Key(_dscp_by_vip, {}),
    "group": Key(values.text),
    "balancers": Key(values.text, BALANCERS),
    "backends": Key(_as_list, ()),
    "check": Key(lambda value: value or "none", "none"),
}


class FarmReader:
    def __init__(self, groups: Mapping[str, list[str]], hosts: HostReader, faults: Faults) -> None:
        self._groups = groups
        self._hosts = hosts
        self._faults = faults
        # Farms that lost a backend to a fault: what their pool lacks is not worth a second message.
        self.incomplete: set[str] = set()

    def read(self, name: str, given: object) -> Farm | None:
        where = FARM_PREFIX + name
        if not _FARM_NAME.fullmatch(name):
            self._faults.add(where, f"{shown(name)} cannot name a farm; use up to 64 letters, digits, '_', '.' and '-'")
        settings = read_settings(where, given, FARM_KEYS, self._faults)
        if not settings:
            return None
        group = settings.get("group") or name
        backends = self._backends(name, group, settings.get("backends", ()), settings.get("backend_port"))
        if "group" in settings:
            self._check_group(where, group, named=bool(settings["group"]), has_own=bool(settings["backends"]))
        balancers = self._balancers(where, settings.get("balancers", BALANCERS))
        if settings["check"] != "none":
            self._faults.warn(f"{where}.check", "this release runs no health checks; every enabled backend is used")
        if not {"vips", "ports", "protocols", "topology"} <= settings.keys():
            return None
        # The run is refused anyway; a default in place of a bad value lets the other checks have their say.
        settings = {key: settings.get(key, FARM_KEYS[key].default) for key in FARM_KEYS}
        for vip in settings["dscp"].keys() - set(settings["vips"]):
            self._faults.add(f"{where}.dscp", f"{vip} is not one of the farm's vips; {suggest(vip, settings['vips'])}")
        return Farm(
            name=name,
            vips=settings["vips"],
            ports=settings["ports"],
            protocols=_expand_protocols(settings["protocols"], settings["ports"]),
            topology=settings["topology"],
            scheduler=settings["scheduler"],
            hash_on=settings["hash_on"],
            hash_seed=settings["hash_seed"],
            dscp={vip: settings["dscp"].get(vip) or _default_dscp(vip) for vip in settings["vips"]},
            group=group,
            balancers=balancers,
            backends=tuple(_without_idle_port(backend, settings["ports"]) for backend in backends),
        )

    def _backends(self, farm: str, group: str, unmanaged: list[object], port: int | None) -> list[Backend]:
        read = [self._hosts.backend(host, farm, port) for host in self._groups.get(group, ())]
        for index, item in enumerate(unmanaged):
            read.append(read_unmanaged(f"{FARM_PREFIX}{farm}.backends[{index}]", item, port, self._faults))
        if not read or None in read:
            self.incomplete.add(farm)
        return sorted(filter(None, read), key=lambda backend: backend.name)

    def _check_group(self, where: str, group: str, *, named: bool, has_own: bool) -> None:
        if group not in self._groups and (named or not has_own):
            self._faults.add(
                f"{where}.group",
                f"the inventory has no group {shown(group)}; add it, list backends, "
                f"or name another group ({suggest(group, self._groups)})",
            )
        elif not self._groups.get(group) and not has_own:
            self._faults.add(f"{where}.group", f"the group {shown(group)} is empty; add a host, or delete the farm")

    def _balancers(self, where: str, group: str) -> tuple[str, ...]:
        hosts, known = self._groups.get(group), self._groups.get(BALANCERS, [])
        if not known:
            return ()
        if not hosts:
            self._faults.add(
                f"{where}.balancers", f"{shown(group)} is not a group with hosts; {suggest(group, self._groups)}"
            )
        elif outsiders := [host for host in hosts if host not in known]:
            self._faults.add(
                f"{where}.balancers",
                f"{shown(group)} has hosts that are not balancers ({', '.join(outsiders)}); "
                f"make it a child of the group {BALANCERS}",
            )
        return tuple(sorted(host for host in hosts or () if self._hosts.host(host).present))


def _expand_protocols(protocols: tuple[str, ...], ports: tuple[PortRange, ...]) -> tuple[str, ...]:
    if "all" not in protocols:
        return protocols
    return (*PORT_PROTOCOLS, OTHER_PROTOCOLS) if ports == (ALL_PORTS,) else PORT_PROTOCOLS


def _without_idle_port(backend: Backend, ports: tuple[PortRange, ...]) -> Backend:
    """Naming the farm's only port is no translation."""
    return replace(backend, port=None) if ports == ((backend.port, backend.port),) else backend
