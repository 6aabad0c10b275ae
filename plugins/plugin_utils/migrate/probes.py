"""What each of keepalived's checkers asks of a server."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..inventory import values
from ..inventory.check_keys import KEYS_BY_TYPE
from ..inventory.faults import BadValueError
from . import words
from .draft import Piece
from .source import Setting


class Scope(NamedTuple):
    checker: Setting
    # The real server, then the virtual one.
    outer: tuple[Setting, ...]
    script_user: str | None


def _valid(kind: str, key: str) -> Callable[[str], str]:
    """The text as it is, if the model takes it for this key."""

    def parse(text: str) -> str:
        KEYS_BY_TYPE[kind][key].parser(text)
        return text

    return parse


def _path(text: str) -> str:
    try:
        return _valid("http", "path")(text)
    except BadValueError:
        raise BadValueError("it is not a path like /healthz, in ASCII and without spaces") from None


def _plain(kind: str) -> Callable[[Scope], Iterator[Piece]]:
    return lambda scope: iter([Piece(scope.checker, {"type": kind})])


def _http(scope: Scope) -> Iterator[Piece]:
    checker = scope.checker
    kind = "https" if checker.name == "SSL_GET" else "http"
    has_sni = any(on for on, _ in checker.optional("enable_sni", words.switch))
    for url in checker.all("url"):
        if not (path := url.find("path")) or not (text := path.parse(_path, secret=True)):
            url.refuse("it has no path that can be asked for")
            continue
        checker.keep()
        probe = Piece(url, {"type": kind, "path": text})
        # Its query may hold a token.
        path.keep("path")
        for host, setting in url.optional("virtualhost", _valid(kind, "host"), checker, *scope.outer):
            probe.put("host", host, setting, "it is sent as SNI too" * (kind == "https" and not has_sni))
        codes = url.all("status_code")
        statuses = [word for code in codes if code.parse(_valid(kind, "status")) for word in code.words]
        listed = [int(word) if word.isdigit() else word for word in statuses or ["200-299"]]
        for code in codes if statuses else [url.default("status_code", "200-299")]:
            probe.put("status", listed[0] if len(listed) == 1 else listed, code)
        _body(probe, url)
        yield probe
    if not checker.outcome:
        checker.refuse("it has no url that can be converted")
    checker.judge_rest(
        Setting.keep, {"enable_sni fast_recovery": "always so", "virtualhost": "no effect: each url has its own"}
    )
    checker.judge_rest(Setting.approximate, {"http_protocol": "the request is always HTTP/1.1"})


def _body(probe: Piece, url: Setting) -> None:
    for pattern, setting in url.optional("regex", str):
        is_literal = re.fullmatch(r"(\\\W|[^\\.^$*+?()\[\]{|])+", pattern)
        if is_literal and not url.all("regex_no_match", "regex_options"):
            probe.put("body", re.sub(r"\\(.)", r"\1", pattern), setting)
        else:
            setting.refuse("only plain text can be looked for; set body")
    reasons = {
        "digest": "the body is not hashed; set body to some text that it must hold",
        "regex_no_match regex_options regex_stack regex_min_offset regex_max_offset": "only plain text is looked for",
    }
    url.judge_rest(Setting.refuse, reasons)


def _smtp(scope: Scope) -> Iterator[Piece]:
    name, setting = scope.checker.read("helo_name", _valid("http", "host"), "smtpchecker.keepalived.org")
    setting.keep()
    scope.checker.keep()
    for target in scope.checker.all("host") or [scope.checker]:
        dialog = [{"expect": "220"}, {"send": f"HELO {name}\r\n", "expect": "250"}]
        yield Piece(target, {"type": "banner", "dialog": dialog})


def _dns(scope: Scope) -> Iterator[Piece]:
    probe = Piece(scope.checker, {"type": "dns"})
    probe.put("name", *scope.checker.read("name", _valid("dns", "name"), "."))
    probe.put("record", *scope.checker.read("type", _valid("dns", "record"), "SOA"))
    yield probe


def _hex_bytes(text: str) -> dict[str, str]:
    """An odd digit at the end of a word is a byte of its own."""
    if not re.fullmatch(r"[0-9A-Fa-f]+( [0-9A-Fa-f]+)*", text):
        raise BadValueError("only given bytes can be sent or expected, in hexadecimal and without wildcards")
    return {"hex": " ".join(pair.zfill(2) for pair in re.findall(r"\w\w?", text.lower()))}


def _udp(scope: Scope) -> Iterator[Piece]:
    probe = Piece(scope.checker, {"type": "udp"})
    if (setting := scope.checker.find("payload")) and (payload := setting.parse(_hex_bytes, secret=True)):
        probe.keys["send"] = payload
        setting.keep("send")
    for reply, setting in scope.checker.optional("require_reply", _hex_bytes):
        probe.put("expect", reply, setting, "the bytes may stand anywhere in the reply")
    scope.checker.judge_rest(Setting.refuse, {"min_reply_length max_reply_length": "a reply's length is not checked"})
    yield probe


def _command(text: str) -> list[str]:
    try:
        return shlex.split(text.replace('\\"', '"'))
    except ValueError:
        raise BadValueError("a quotation in it is not closed") from None


def user_name(text: str) -> str:
    """Without the group that may follow."""
    return _valid("script", "user")(values.text(text).split()[0])


def _script(scope: Scope) -> Iterator[Piece]:
    checker = scope.checker
    # Its arguments may hold a password.
    if not (path := checker.find("misc_path")) or not (command := path.parse(_command, secret=True)):
        checker.refuse("it has no misc_path that can be run")
        return
    path.keep("command")
    probe = Piece(checker, {"type": "script", "command": command})
    user, setting = checker.read("user", user_name, scope.script_user or "root")
    is_guess = setting.is_default and not scope.script_user
    probe.put("user", user, setting, "keepalived took keepalived_script instead, if there is such a user" * is_guess)
    if len(setting.words) > 1:
        setting.approximate(f"user: {user}, with the user's own group")
    if dynamic := checker.find("misc_dynamic"):
        probe.keys["dynamic"] = True
        dynamic.approximate("only the exit status 1 fails, as before, but the others set no weight")
    yield probe


READERS: dict[str, Callable[[Scope], Iterator[Piece]]] = {
    "TCP_CHECK": _plain("tcp"),
    "PING_CHECK": _plain("icmp"),
    "HTTP_GET": _http,
    "SSL_GET": _http,
    "SMTP_CHECK": _smtp,
    "DNS_CHECK": _dns,
    "UDP_CHECK": _udp,
    "MISC_CHECK": _script,
}
