"""Small pieces of nft syntax: splitting it, and spelling JSON elements in it."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any

# A table as commands name it; without a family it is `ip`.
TABLE_NAME = r"(?:(ip6|ip|inet|arp|bridge|netdev)\s+)?([\w/.-]+)"

_STATE = re.compile(r'("[^"]*")|(packets \d+ bytes \d+)| used \d+ \w*bytes')
_TIME = re.compile(r'("[^"]*")|(?<=last) used \w+| expires \w+')
_DEVICES = re.compile(r' ?\bdevices = \{([^}]*)\}| device "?([^"\s]+)"?')
_BARE = re.compile(r"[0-9a-f.:]*[.:][0-9a-f.:]*|0x[0-9a-f]+")


def split(text: str, separators: str) -> list[str]:
    """Split at the separators that stand outside quotes and braces."""
    parts, start, depth = [], 0, 0
    for token in re.finditer(rf'"[^"]*"|[{{}}{separators}]', text):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0 and token[0] in separators:
            parts.append(text[start : token.start()])
            start = token.end()
    return [part.strip() for part in (*parts, text[start:]) if part.strip()]


def stateless(text: str) -> str:
    """Blank what traffic and time change: counts, used quota, expiry."""
    return _STATE.sub(lambda found: found[1] or ("packets 0 bytes 0" if found[2] else ""), timeless(text))


def timeless(text: str) -> str:
    """Blank what time alone changes."""
    return _TIME.sub(lambda found: found[1] or "", text)


def flags(declaration: str) -> set[str]:
    """Return the flags of a table or set. JSON on nft 1.0.6 omits some."""
    found = re.search(r"^flags (.*)", declaration, re.MULTILINE)
    return set(re.findall(r"\w+", found[1])) if found else set()


def devices(declaration: str) -> list[str]:
    """Return the devices that a chain or flowtable is hooked on."""
    found = _DEVICES.search(uncommented(declaration))
    return sorted(name.strip('" ') for name in (found[1] or found[2] or "").split(",") if name.strip()) if found else []


def with_devices(declaration: str, names: list[str]) -> str:
    """Hook a declaration on these devices in place of its own."""
    listed = " devices = { " + ", ".join(f'"{name}"' for name in names) + " }"
    return re.sub(rf'(comment "[^"]*")|{_DEVICES.pattern}', lambda found: found[1] or listed * bool(names), declaration)


def uncommented(declaration: str) -> str:
    return re.sub(r'^comment "[^"]*"\n?', "", declaration, flags=re.MULTILINE).strip()


def element_options(element: Any) -> dict[str, Any]:
    """Return the part of a JSON element that holds its timeout, comment and counter beside its key, ``val``."""
    key = element[0] if isinstance(element, list) else element
    options: dict[str, Any] = key["elem"] if isinstance(key, dict) and "elem" in key else {"val": key}
    return options


def element_key(element: Any) -> Any:
    return element_options(element)["val"]


def element_text(element: Any) -> str:
    """Spell a JSON element of a set, or the key and value of a map."""
    if not isinstance(element, list):
        return _value(element)
    key, value = element
    return f"{key if type(key) is int else _value(key)} : {_word(value) if type(value) is str else _value(value)}"


@lru_cache(maxsize=4096)
def _word(text: str) -> str:
    return text if _BARE.fullmatch(text) else f'"{text}"'


def _value(value: Any) -> str:
    if isinstance(value, str):
        return _word(value)
    if not isinstance(value, dict):
        return json.dumps(value)
    ((kind, body),) = value.items()
    if kind in ("concat", "range", "|"):
        return {"concat": " . ", "range": "-", "|": " | "}[kind].join(map(_value, body))
    if kind == "prefix":
        return f"{body['addr']}/{body['len']}"
    if kind == "elem":
        return _value(body["val"]) + _options(body)
    return f"{kind} {body['target']}" if kind in ("jump", "goto") else str(kind)


def _options(element: dict[str, Any]) -> str:
    options = [f"{name} {element[name]}s" for name in ("timeout", "expires") if element.get(name)]
    if "comment" in element:
        options.append(f'comment "{element["comment"]}"')
    if element.get("counter"):
        options.append("counter packets {packets} bytes {bytes}".format(**element["counter"]))
    return "".join(f" {option}" for option in options)
