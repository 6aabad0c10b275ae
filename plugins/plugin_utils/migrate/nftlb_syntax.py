"""Parses nftlb's JSON into settings that know their lines."""

from __future__ import annotations

import json
from typing import Any

from lark import Lark, Token, Transformer

from .source import Place, Setting, broken

_GRAMMAR = r"""
?start: object
_value: object | array | STRING | BARE
object: OPEN member* "}"
array: "[" _value* "]"
member: STRING _value

OPEN: "{"
STRING: /"[^"\\]*(\\.[^"\\]*)*"/
BARE: /[^\s,:"{}\[\]]+/
%ignore /[\s,:]+/
"""


class _Builder(Transformer[Token, Setting]):
    """Each item of an array becomes a setting of its own, under the array's key."""

    def __init__(self, file: str) -> None:
        self._file = file

    def array(self, items: list[Any]) -> list[Any]:
        return [inner for item in items for inner in (item if isinstance(item, list) else [item])]

    def object(self, items: list[Any]) -> Setting:
        children = [setting for member in items[1:] for setting in member]
        return Setting(Place(self._file, items[0].line), "", children=children)

    def member(self, items: list[Any]) -> list[Setting]:
        name = json.loads(items[0])
        settings = [item if isinstance(item, Setting) else self._scalar(item) for item in self.array(items[1:])]
        for setting in settings:
            setting.name = name
        return settings

    def _scalar(self, token: Token) -> Setting:
        setting = Setting(Place(self._file, token.line or 1), "")
        if token.type == "STRING":
            setting.words = (json.loads(token),)
        elif token != "null":
            setting.words = ({"true": "on", "false": "off"}.get(token, str(token)),)
            setting.remark = "nftlb ignores a value without quotes; it is taken as written"
        return setting


def parse(file: str, text: str) -> list[Setting]:
    # The library has the better messages but forgets the lines, so the grammar can take valid JSON for granted.
    try:
        whole = json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        raise broken(Place(file, error.lineno), f"{error.msg.removesuffix(' at')} at column {error.colno}") from None
    except RecursionError:
        raise broken(Place(file, 1), "the JSON is nested too deeply") from None
    if not isinstance(whole, dict):
        raise broken(Place(file, 1), 'the JSON is not an object like {"farms": [...]}')
    top: Any = Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_Builder(file)).parse(text)
    return list(top.children)


def name_of(block: Setting) -> str:
    """An object's name, by which the report then knows it too."""
    for name, setting in block.optional("name", str):
        setting.keep()
        block.words, block.shows_words = (name,), True
    return " ".join(block.words)
