"""Converts what an nftlb farm does to its traffic besides balancing it."""

from __future__ import annotations

import math
import re

from ..inventory import values
from ..inventory.faults import BadValueError, shown
from ..inventory.treatment import LOG_KEYS
from ..model import HELPERS, Topology
from . import words
from .draft import Draft
from .source import Setting
from .yaml_text import Hex

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_LIMITS = "new-rtlimit new-rtlimit-burst rst-rtlimit rst-rtlimit-burst est-connlimit tcp-strict"
_PREFIXES = "new-rtlimit-log-prefix rst-rtlimit-log-prefix est-connlimit-log-prefix tcp-strict-log-prefix"
# What nftables allows where a rule names no burst.
_BURST = 5


def mark(text: str) -> int:
    """Hexadecimal, even without 0x."""
    if not re.fullmatch(r"(0[xX])?0*[0-9a-fA-F]{0,8}", text.strip()) or text.strip().lower() == "0x":
        raise BadValueError(f"{shown(text)} is not a hexadecimal number of 32 bits")
    return int(text.strip() or "0", 16)


def verdicts(block: Setting) -> set[str]:
    """What a match of a list or a limit leads to."""
    given, setting = block.read("verdict", str.lower, "log drop accept")
    setting.keep()
    return set(re.findall("log|drop|accept", given))


def _rate(text: str) -> float:
    """Per second."""
    number, _, unit = text.partition("/")
    return words.count(number) / _SECONDS[words.one_of(_SECONDS)(unit or "second")]


def _put_rate(farm: Draft, key: str, rate: float, setting: Setting, difference: str = "") -> None:
    rounded = "a rate is a whole number a second" * (not rate.is_integer())
    farm.put(key, math.ceil(rate), setting, "; ".join(filter(None, (rounded, difference))))


def convert_treatment(farm: Draft) -> None:
    source, topology = farm.source, Topology(farm.keys["topology"])
    blocks = (source, *(backend.source for backend in farm.backends))
    if not topology.tracks_connections:
        for block in blocks:
            block.judge_rest(Setting.keep, {f"{_LIMITS} helper flow-offload queue": "no effect in this mode of nftlb"})
    else:
        _helper(farm)
        if "drop" in verdicts(source):
            _rate_limits(farm)
            _limits(farm)
        for block in blocks:
            block.judge_rest(Setting.refuse, {_LIMITS: "its verdict only logs, and a limit always keeps out"})
    _sources(farm, is_used=topology is Topology.SNAT)
    _log(farm)
    for bits, setting in source.optional("mark", mark):
        if bits:
            farm.put("mark", Hex(bits), setting)
        setting.keep()
    for is_on, setting in source.optional("intra-connect", words.switch):
        if not is_on:
            setting.approximate("the balancer itself can always reach its farms")
        setting.keep("always so")
    source.judge_rest(Setting.refuse, {_PREFIXES: "a farm has one prefix, and the event follows it"})
    source.judge_rest(Setting.approximate, {"limits-ttl": "a client is let in again as soon as it keeps to the limit"})


def _helper(farm: Draft) -> None:
    source = farm.source
    helper, setting = source.read("helper", words.one_of((*HELPERS, "none")), "none")
    if helper != "none":
        farm.put("helper", helper, setting)
    setting.keep()
    for is_on, setting in source.optional("flow-offload", words.switch):
        if is_on:
            farm.put("offload", True, setting)
        setting.keep()
    for queue, setting in source.optional("queue", str):
        if queue.strip() != "-1":
            setting.refuse("packets are not handed to a program")
        setting.keep()


def _rate_limits(farm: Draft) -> None:
    source = farm.source
    for rate, setting in source.optional("new-rtlimit", _rate):
        if rate:
            _put_rate(farm, "limits.new_per_second", rate, setting)
            burst, burst_setting = source.read("new-rtlimit-burst", words.count, "0")
            farm.put("limits.burst", burst or _BURST, burst_setting)
    for rate, setting in source.optional("rst-rtlimit", _rate):
        if rate:
            _put_rate(farm, "limits.resets_per_second", rate, setting, "it counts all clients together, not each")
            for burst, burst_setting in source.optional("rst-rtlimit-burst", words.count):
                if burst:
                    burst_setting.refuse("resets have no burst of their own")


def _limits(farm: Draft) -> None:
    source = farm.source
    for cap, setting in source.optional("est-connlimit", words.count):
        if cap:
            farm.put("limits.open_per_client", cap, setting, "a connection beyond it is refused, not dropped")
    for is_on, setting in source.optional("tcp-strict", words.switch):
        if is_on:
            farm.put("limits.strict_tcp", True, setting, "a connection that begins without a SYN is reset")
    for backend in farm.backends:
        for cap, setting in backend.source.optional("est-connlimit", words.count):
            if cap:
                backend.put("max_connections", cap, setting, "a connection beyond it goes to another backend")
    for block in (source, *(backend.source for backend in farm.backends)):
        block.judge_rest(Setting.keep, {_LIMITS: "no limit"})


def _sources(farm: Draft, *, is_used: bool) -> None:
    for piece in (farm, *farm.backends):
        for address, setting in piece.source.optional("source-addr", lambda text: text and values.address(text)):
            if address and is_used:
                piece.put("snat_source", address, setting)
            elif address and farm.keys["topology"] == "local":
                setting.refuse("the connections of a daemon on the balancer are not translated")
            else:
                setting.keep("no effect")


def _log(farm: Draft) -> None:
    source = farm.source
    events, setting = source.read("log", str.lower, "none")
    if "none" in events or not re.search("input|forward|output", events):
        setting.keep()
        source.judge_rest(Setting.keep, {"log-prefix log-rtlimit": "no effect, as the farm has no log"})
        return
    rate, rate_setting = source.read("log-rtlimit", _rate, "0")
    if rate:
        _put_rate(farm, "log.per_second", rate, rate_setting)
    else:
        farm.put("log.per_second", 10, rate_setting, "a log always has a limit")
    setting.approximate("log: one line for each new connection, as it comes in")

    def prefix(text: str) -> object:
        return LOG_KEYS["prefix"].parser(text.replace("TYPE", "IN").replace("FNAME", farm.name))

    for text, prefix_setting in source.optional("log-prefix", prefix):
        farm.put("log.prefix", text, prefix_setting, "the event follows it")
