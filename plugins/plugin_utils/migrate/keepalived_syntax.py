"""Parses the lines of a keepalived.conf into settings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken

from ..inventory import values
from .keepalived_lines import Line
from .source import MigrationError, Setting, broken, check_depth

_GRAMMAR = r"""
start: _body
_body: (_NEWLINE | block | line _NEWLINE)* line?
block: _words _OPEN _body _CLOSE
line: _words
_words: (WORD | QUOTED)+

// A brace needs no space around it, and may stand on the next line.
_OPEN.2: /\s*\{/
_CLOSE: "}"
_NEWLINE: "\n"
QUOTED: /"(\\.|[^"\\\n])*"/
// Braces in a word are those of an undefined parameter or of a regular expression.
WORD: /([^\s{}"$]|\$(\{\w+\})?)([^\s{}"$]|\$(\{\w+\})?|\{[0-9,]+\}|\{\{[^\s{}]+\}\})*/
%ignore /[^\S\n]+/
"""

_FLAGS = ("alpha", "omega", "inhibit_on_failure", "nopreempt", "ops", "enable_sni", "misc_dynamic")
# The keywords that are recognised in the middle of a line.
_WITH_VALUES = """
    real_server sorry_server lb_algo lvs_sched lb_kind lvs_method protocol delay_loop persistence_timeout weight
    persistence_granularity quorum uthreshold lthreshold virtualhost url path status_code digest connect_ip connect_port
    connect_timeout retry nb_get_retry delay_before_retry misc_path misc_timeout helo_name type name state interface
    virtual_router_id priority advert_int virtual_ipaddress
    TCP_CHECK HTTP_GET SSL_GET SMTP_CHECK DNS_CHECK UDP_CHECK PING_CHECK MISC_CHECK
""".split()  # noqa: SIM905
# The one block in which each of these can stand.
_PARENTS = {
    **dict.fromkeys(("global_defs", "vrrp_script", "vrrp_instance", "virtual_server", "virtual_server_group"), ""),
    **dict.fromkeys(("virtual_ipaddress", "authentication", "unicast_peer"), "vrrp_instance"),
    **dict.fromkeys((name for name in _WITH_VALUES if name.endswith(("_CHECK", "_GET"))), "real_server"),
    "real_server": "virtual_server",
}
_SHARED_LINE = "keepalived reads only the first setting of a line; this one is taken as written"


class _Builder(Transformer[Token, list[Setting]]):
    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines = lines

    def start(self, items: list[Any]) -> list[Setting]:
        return [setting for item in items if isinstance(item, list) for setting in item]

    def line(self, items: list[Any]) -> list[Setting]:
        place = self._lines[items[0].line - 1][0]
        settings: list[Setting] = []
        for tokens in _statements([item for item in items if isinstance(item, Token)]):
            name, *words = (token[1:-1] if token.type == "QUOTED" else str(token) for token in tokens)
            settings.append(Setting(place, name, tuple(words), remark=_SHARED_LINE * bool(settings)))
        settings[-1].children = self.start(items)
        return settings

    block = line


def _statements(tokens: list[Token]) -> list[list[Token]]:
    """People put several settings, or several addresses of a list, on one line."""
    if all(map(values.address_if_any, tokens)):
        return [[token] for token in tokens]
    statements = [tokens[:1]]
    for token in tokens[1:]:
        keyword, *given = statements[-1]
        is_complete = keyword in _FLAGS or (keyword in _WITH_VALUES and given)
        is_command = keyword == "misc_path" and given and given[0].type != "QUOTED"
        is_option = given == ["TUN"] and token == "type"
        if is_complete and not (is_command or is_option) and (token in _FLAGS or token in _WITH_VALUES):
            statements.append([])
        statements[-1].append(token)
    return statements


def parse(lines: Sequence[Line]) -> list[Setting]:
    parser = Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_Builder(lines))
    try:
        settings: Any = parser.parse("\n".join(text for _, text in lines))
    except UnexpectedInput as error:
        raise _explain(error, lines) from None
    return list(settings)


def _explain(error: UnexpectedInput, lines: Sequence[Line]) -> MigrationError:
    if not isinstance(error, UnexpectedToken):
        return broken(lines[error.line - 1][0], "a quotation is not closed")
    if error.token.type == "_CLOSE":
        return broken(lines[error.line - 1][0], "this } closes no block; is a { missing above?")
    if error.token.type == "_OPEN":
        place = lines[error.line - 1 + error.token.count("\n")][0]
        return broken(place, "this { follows no keyword; if the file is a template, give the rendered one")
    openings = [item for item in error.state.value_stack if isinstance(item, Token) and item.type == "_OPEN"]
    cause = "the block that begins here is not closed; a } is missing"
    # Each } has closed a block too deep, so the one that is open at the end is seldom the one that lacks it.
    closed = parse([*lines, (lines[-1][0], "}" * len(openings))])
    check_depth(closed)
    for block, stray in _strays(closed):
        return broken(block.place, f"{cause} before the {stray.name} of line {stray.place.line}")
    return broken(lines[(openings[-1].line or 1) - 1][0], cause)


def _strays(blocks: list[Setting]) -> Iterator[tuple[Setting, Setting]]:
    """In the order of the file, the blocks that stand in one where they cannot, each after that one."""
    for block in blocks:
        for child in block.children:
            if _PARENTS.get(child.name, block.name) != block.name:
                yield block, child
            yield from _strays([child])
