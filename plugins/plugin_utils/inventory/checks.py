"""Reads a farm's `check`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any, cast

from ...module_utils.host.declared import Check
from ..model import Farm
from . import values
from .faults import BadValueError, Faults, shown
from .settings import Key, read_settings

_TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
_HOST_NAME = r"(?=.{1,253}$)(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?"


def _matching(pattern: str, cure: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if (
            isinstance(value, bool)
            or not isinstance(value, str | int)
            or not re.fullmatch(pattern, str(value).strip(), re.ASCII)
        ):
            raise BadValueError(f"{shown(value)} is not allowed; {cure}")
        return str(value).strip()

    return parse


def _words(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or value == "":
        raise BadValueError(f"{shown(value)} is not text; put it in quotes")
    return str(value)


def _payload(value: object) -> str:
    """As hexadecimal digits, since a declaration is JSON."""
    if not isinstance(value, Mapping):
        return _words(value).encode().hex()
    try:
        (digits,) = (value[key] for key in value if key == "hex" or len(value) > 1)
        return bytes.fromhex(digits).hex()
    except (TypeError, ValueError):
        raise BadValueError(f'{shown(value)} is neither text nor bytes; write bytes like {{hex: "01 ff"}}') from None


def _dialog(value: object) -> list[list[str | None]]:
    steps = values.as_list(value)
    if not steps or not all(isinstance(step, Mapping) and step and step.keys() <= {"send", "expect"} for step in steps):
        raise BadValueError(f"{shown(value)} is not a dialog; write it like [{{expect: '220'}}, {{send: QUIT}}]")
    return [
        [_payload(step[key]) if key in step else None for key in ("send", "expect")]
        for step in steps
        if isinstance(step, Mapping)
    ]


def _status_range(value: object) -> list[int]:
    text = str(value).lower()
    first, _, last = (f"{text[0]}00-{text[0]}99" if re.fullmatch(r"[1-5]xx", text) else text).partition("-")
    if (
        not (re.fullmatch(r"[1-5][0-9][0-9]", first) and re.fullmatch(r"([1-5][0-9][0-9])?", last))
        or (last or first) < first
    ):
        raise BadValueError(f"{shown(value)} is not an HTTP status; write it like 200, 200-204 or 2xx")
    return [int(first), int(last or first)]


def _headers(value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise BadValueError("is not a mapping; write it like {Accept: text/plain}")
    for name, text in value.items():
        if text is None or isinstance(text, bool | list | Mapping):
            raise BadValueError(f"the value of {shown(name)} is not text; put it in quotes")
    if any(not str(text).isprintable() for text in value.values()):
        raise BadValueError("a value has a line break or another control character; give each on one line")
    return {_matching(_TOKEN, "give a header's name")(name).title(): str(text) for name, text in value.items()}


def _path(value: object) -> str:
    return "/" + _matching(r"(?!https?://)[!-~]+", "give a path like /healthz, with spaces as %20")(value).removeprefix(
        "/"
    )


def _command(value: object) -> list[str]:
    try:
        words = [str(word) for word in value] if isinstance(value, list) else shlex.split(_words(value))
    except ValueError as error:
        raise BadValueError(f"{shown(value)} cannot be split into words ({error}); give a list") from None
    if not words or any("\0" in word for word in words):
        raise BadValueError(f"{shown(value)} is not a command; give a program and its arguments")
    if not isinstance(value, list) and {"|", "||", "&&", ";", ">", "<"}.intersection(words):
        raise BadValueError(f"{shown(value)} needs a shell, and gets none; write [sh, -c, '...']")
    return words


def _upper(options: str) -> Callable[[object], str]:
    return lambda value: values.choice(options.lower().split())(value).upper()


_TIMING = {
    "interval": Key(values.duration(0.1, 3600)),
    "timeout": Key(values.duration(0.05, 600)),
    "rise": Key(values.integer(1, 100), 2),
    "fall": Key(values.integer(1, 100), 2),
    "address": Key(values.address),
}
_PROBE = _TIMING | {"port": Key(values.port)}
_EXCHANGE = {"send": Key(_payload), "expect": Key(_payload)}
_TLS = {
    "sni": Key(_matching(_HOST_NAME, "give a host name")),
    "verify": Key(values.boolean),
    "ca_file": Key(_matching(r"/[^\0]+", "give the file's absolute path on the balancer")),
}
_HTTP = {
    "path": Key(_path, "/"),
    "host": Key(_matching(r"[!-~]+", "give a host name")),
    "method": Key(lambda value: _matching(_TOKEN, "give a method like GET")(value).upper(), "GET"),
    "status": Key(lambda value: values.several(_status_range, value, "200"), [[200, 399]]),
    "body": Key(_words),
    "headers": Key(_headers, {}),
}
KEYS_BY_TYPE: dict[str, dict[str, Key]] = {
    "tcp": _PROBE,
    "udp": _PROBE | _EXCHANGE,
    "icmp": _TIMING,
    "http": _PROBE | _HTTP,
    "https": _PROBE | _HTTP | _TLS,
    "dns": _PROBE
    | {
        "name": Key(_matching(rf"\.|{_HOST_NAME}", "give a domain name"), "."),
        "record": Key(_upper("A AAAA CNAME MX NS PTR SOA SRV TXT")),
        "rcode": Key(_upper("NOERROR NXDOMAIN REFUSED"), "NOERROR"),
        "answer": Key(_words),
    },
    "banner": _PROBE | _EXCHANGE | {"dialog": Key(_dialog), "tls": Key(values.boolean, False)} | _TLS,
    "script": _PROBE
    | {
        "command": Key(_command, required_like="/usr/local/bin/check-db"),
        "user": Key(_matching(r"[\w.$-]+", "give a user's name"), "nobody"),
        "reports": Key(values.boolean, False),
    },
    "agent": {key: _TIMING[key] for key in ("interval", "timeout", "address")}
    | {"port": Key(values.port, required_like="5555"), "send": Key(_payload)},
    "external": {},
}


def read_checks(where: str, given: object, farm: Farm, faults: Faults) -> tuple[Check, ...]:
    default = _default_check(farm)
    if given is None or given is True:
        return (default,)
    if given is False or str(given).strip().lower() == "none":
        return ()
    if given == []:
        faults.add(where, "the list is empty; give a check, or none")
    items = values.as_list(given)
    places = [f"{where}[{index}]" for index in range(len(items))] if isinstance(given, list) else [where]
    checks = [
        check for place, item in zip(places, items, strict=True) if (check := _read(place, item, farm, default, faults))
    ]
    probes = [check for check in checks if check["type"] != "external"]
    # A backend that has lost its VIP would pass every check that goes straight to it.
    misses_the_vip = default["through_vip"] and not any(check["through_vip"] for check in probes)
    # An agent that does not answer fails no one, so it cannot be the only check.
    if (probes and misses_the_vip) or {check["type"] for check in checks} == {"agent"}:
        checks.append(default)
    return tuple(checks)


def _read(where: str, given: object, farm: Farm, default: Check, faults: Faults) -> Check | None:
    written = dict(given) if isinstance(given, Mapping) else {"type": given}
    implied = "http" if "path" in written else default["type"]
    kind = faults.parse(f"{where}.type", values.choice(KEYS_BY_TYPE), written.pop("type", implied))
    if kind is None:
        return None
    settings = read_settings(where, written, KEYS_BY_TYPE[kind], faults)
    if settings.keys() != KEYS_BY_TYPE[kind].keys():
        return None
    if "port" in settings and not settings["port"] and kind not in ("script", "agent"):
        settings["port"] = _usual_port(kind, farm)
        if farm.ports[0] == (1, 65535) and not settings["port"] and not any(b.port for b in farm.members):
            faults.add(f"{where}.port", f"is missing, and the farm serves all ports; name the one for the {kind} check")
    if kind == "banner" and (settings["dialog"] is None) == (settings["expect"] is None):
        faults.add(f"{where}.expect", "a banner check needs either this or dialog; add one, like expect: '220'")
    if settings.get("body") and settings.get("method") == "HEAD":
        faults.add(f"{where}.body", f"a HEAD request gets no body to find {shown(settings['body'])} in; use GET")
    return _check(kind, settings, farm)


def _usual_port(kind: str, farm: Farm) -> int | None:
    """So that an https check on ports 80 and 443 asks 443."""
    usual = {"http": 80, "https": 443, "dns": 53}.get(kind)
    translated = any(backend.port for backend in farm.members)
    return usual if usual and not translated and any(ports.covers(usual) for ports in farm.ports) else None


def _check(kind: str, settings: dict[str, Any], farm: Farm) -> Check:
    timing = {key: settings.pop(key, _PROBE[key].default) for key in _PROBE}
    if kind == "banner":
        exchange = [settings.pop("send"), settings.pop("expect")]
        settings["dialog"] = settings["dialog"] or [exchange]
    if kind == "dns":
        settings["record"] = settings["record"] or ("NS" if settings["name"] == "." else "A")
    if "sni" in settings:
        settings["sni"] = settings["sni"] or next(
            iter(re.findall(f"^{_HOST_NAME}", (settings.get("host") or "").partition(":")[0])), None
        )
        if kind == "https":
            # Servers refuse a request whose Host differs from the name of the handshake.
            settings["host"] = settings["host"] or settings["sni"]
        settings["verify"] = bool(settings["ca_file"]) if settings["verify"] is None else settings["verify"]
    protocol = {"udp": "udp", "dns": "udp", "icmp": None, "script": None, "agent": None, "external": None}.get(
        kind, "tcp"
    )
    on_service = protocol in farm.protocols and (
        not timing["port"] or any(p.covers(timing["port"]) for p in farm.ports)
    )
    # Only replies show an l3dr backend's rewriting; a dsr backend also pings and refuses as the VIP.
    is_silent = kind == "udp" and settings["expect"] is None
    shows_path = (on_service or kind == "icmp") if farm.topology.keeps_the_vip else on_service and not is_silent
    through_vip = farm.topology.replies_directly and shows_path and not timing["address"]
    return cast("Check", {"type": kind, "through_vip": through_vip, "options": settings, **timing})


def _default_check(farm: Farm) -> Check:
    if "tcp" in farm.protocols:
        # Of a range, no one port need be open: a refusal then shows a live host and a working path.
        has_a_port = any(ports.is_single for ports in farm.ports) or any(backend.port for backend in farm.members)
        return _check("tcp", {"refusal_passes": not has_a_port}, farm)
    if "udp" in farm.protocols and (any(ports.is_single for ports in farm.ports) or any(b.port for b in farm.members)):
        return _check("udp", {"send": None, "expect": None}, farm)
    return _check("icmp", {}, farm)
