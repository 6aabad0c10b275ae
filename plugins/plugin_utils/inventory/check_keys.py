"""The keys of each type of check."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping

from . import values
from .faults import BadValueError, shown
from .settings import Key, Parser, shaped
from .shapes import Either, Flag, Keyed, Listed, Several, Table, Text, Typed, Words

_TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
HOST_NAME = r"(?=.{1,253}$)(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?"


def _matching(pattern: str, what: str) -> Parser[str]:
    @shaped(Text(what))
    def parse(value: object) -> str:
        if (
            isinstance(value, bool)
            or not isinstance(value, str | int)
            or not re.fullmatch(pattern, str(value).strip(), re.ASCII)
        ):
            raise BadValueError(f"{shown(value)} is not allowed; give {what}")
        return str(value).strip()

    return parse


@shaped(Text("text"))
def _words(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or value == "":
        raise BadValueError(f"{shown(value)} is not text; put it in quotes")
    return str(value)


@shaped(Either(_words.shape, Keyed('`{hex: "01 ff"}`', _words.shape)))
def _payload(value: object) -> str:
    """As hexadecimal digits, since a declaration is JSON."""
    if not isinstance(value, Mapping):
        return _words(value).encode().hex()
    try:
        (digits,) = (value[key] for key in value if key == "hex" or len(value) > 1)
        return bytes.fromhex(digits).hex()
    except (TypeError, ValueError):
        raise BadValueError(f'{shown(value)} is neither text nor bytes; write bytes like {{hex: "01 ff"}}') from None


_EXCHANGE = {
    "send": Key(_payload, about="What is sent."),
    "expect": Key(_payload, about="What must stand somewhere in the answer."),
}


@shaped(Listed(Table("dialog", _EXCHANGE)))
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


@shaped(Keyed("`{NAME: TEXT}`", _words.shape))
def _headers(value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise BadValueError("is not a mapping; write it like {Accept: text/plain}")
    for name, text in value.items():
        if text is None or isinstance(text, bool | list | Mapping):
            raise BadValueError(f"the value of {shown(name)} is not text; put it in quotes")
    if any(not str(text).isprintable() for text in value.values()):
        raise BadValueError("a value has a line break or another control character; give each on one line")
    return {_matching(_TOKEN, "a header's name")(name).title(): str(text) for name, text in value.items()}


@shaped(Text("a path"))
def _path(value: object) -> str:
    return "/" + _matching(r"(?!https?://)[!-~]+", "a path like /healthz, with spaces as %20")(value).removeprefix("/")


@shaped(Listed(_words.shape))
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


def _in_capitals(options: str) -> Parser[str]:
    word = values.choice(options.lower().split())
    return Parser(Words(tuple(options.split())), lambda value: word(value).upper())


@shaped(Text("a method"))
def _method(value: object) -> str:
    return _matching(_TOKEN, "a method like GET")(value).upper()


@shaped(Several(Text("like `200`, `200-204` or `2xx`", r"[1-5](?:[xX]{2}|[0-9]{2}(?:\s*-\s*[0-9]*)?)")))
def _statuses(value: object) -> list[list[int]]:
    return values.several(_status_range, value, "200")


_TIMING = {
    "interval": Key(
        values.duration(0.1, 3600),
        about="Between probes. Each is cut by a random 0 to 10%.",
        unless_given="`1s`; longer above 1,000 targets, to stay at 1,000 probes a second",
    ),
    "timeout": Key(
        values.duration(0.05, 600),
        about="For the whole probe.",
        unless_given="`800ms` for `icmp`, `tcp` and `udp`; `5s` for `script`; else `2s`, of which `800ms` to connect",
    ),
    "rise": Key(values.integer(1, 100), 2, about="Passes in a row that bring a backend back."),
    "fall": Key(values.integer(1, 100), 2, about="Failures in a row that take it out."),
    "address": Key(values.address, about="The address to probe.", unless_given="the backend's"),
}
PROBE = _TIMING | {
    "port": Key(
        values.port,
        about="The port to probe.",
        unless_given="the backend's for the farm; 80, 443 or 53 for `http`, `https` or `dns` if the farm serves it",
    )
}
_TLS = {
    "sni": Key(
        _matching(HOST_NAME, "a host name"),
        about="Also the name that the certificate must bear; without it, the address.",
        unless_given="the name in `host`",
    ),
    "verify": Key(values.boolean, about="Whether to verify the certificate.", unless_given="`true` with `ca_file`"),
    "ca_file": Key(
        _matching(r"/[^\0]+", "an absolute path on the balancer"),
        about="A PEM file, which is read again when it changes.",
        unless_given="the system's authorities",
    ),
}
_HTTP = {
    "path": Key(_path, "/", about="What is asked for."),
    "host": Key(_matching(r"[!-~]+", "a host name"), about="The Host header.", unless_given="`sni`, else the address"),
    "method": Key(_method, "GET", about="The request's method."),
    "status": Key(_statuses, [[200, 399]], about="What passes. Redirects are not followed.", unless_given="`200-399`"),
    "body": Key(_words, about="What the body must contain."),
    "headers": Key(_headers, {}, about="Further headers of the request."),
}
_DNS = {
    "name": Key(_matching(rf"\.|{HOST_NAME}", "a domain name"), ".", about="What is asked for, over UDP."),
    "record": Key(
        _in_capitals("A AAAA CNAME MX NS PTR SOA SRV TXT"), about="Its type.", unless_given="`A`; `NS` for `.`"
    ),
    "rcode": Key(_in_capitals("NOERROR NXDOMAIN REFUSED"), "NOERROR", about="The code that passes."),
    "answer": Key(_words, about="A record's value that must be in the answer."),
}
_BANNER = {
    "dialog": Key(_dialog, about="Several exchanges, in place of `send` and `expect`."),
    "tls": Key(values.boolean, False, about="Whether the connection begins with a TLS handshake."),
}
_SCRIPT = {
    "command": Key(
        _command,
        required_like="/usr/local/bin/check-db",
        about="A program and its arguments. Text is split as a shell would, but no shell runs it.",
    ),
    "user": Key(_matching(r"[\w.$-]+", "a user's name"), "nobody", about="Who runs it, on the balancer."),
    "reports": Key(values.boolean, False, about="`true` reads what it prints as an agent's [report](schedulers.md)."),
}
_AGENT = {
    "port": Key(values.port, required_like="5555", about="Where the backend [reports](schedulers.md) on itself."),
    "send": _EXCHANGE["send"],
}
KEYS_BY_TYPE: dict[str, dict[str, Key]] = {
    "tcp": PROBE,
    "udp": PROBE | _EXCHANGE,
    "icmp": _TIMING,
    "http": PROBE | _HTTP,
    "https": PROBE | _HTTP | _TLS,
    "dns": PROBE | _DNS,
    "banner": PROBE | _EXCHANGE | _BANNER | _TLS,
    "script": PROBE | _SCRIPT,
    "agent": {key: _TIMING[key] for key in ("interval", "timeout", "address")} | _AGENT,
    "external": {},
}
CHECKS = Flag(Listed(Either(Words(tuple(KEYS_BY_TYPE)), Typed("check", KEYS_BY_TYPE, implied=("http", "udp")))))
