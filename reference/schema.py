"""A JSON Schema for inventory files and files of variables. It leaves the finer faults to a run."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, assert_never

from ansible_collections.nftfarm.lb.plugins.plugin_utils.inventory import shapes, values
from ansible_collections.nftfarm.lb.plugins.plugin_utils.inventory.settings import Key
from ansible_collections.nftfarm.lb.plugins.plugin_utils.model import FARM_PREFIX
from reference.variables import BY_ROLE, FARM, NOTICE
from reference.words import sentences

Schema = dict[str, Any]


def document() -> Schema:
    writer = _Writer()
    variables = {
        "properties": writer.properties(BY_ROLE["backend"] | BY_ROLE["balancer"]),
        "patternProperties": {f"^{FARM_PREFIX}": {"description": "A farm.", **writer.value(FARM)}},
    }
    # No type is asked for, so that a variable of someone else's may have the same keys as a group.
    group = {
        "properties": {
            "hosts": {"additionalProperties": _ref("variables")},
            "vars": _ref("variables"),
            "children": {"additionalProperties": _ref("group")},
        }
    }
    later = {"description": "A template or a vault.", "type": "string", "pattern": r"\{[{%]|^\s*\$ANSIBLE_VAULT;"}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": NOTICE,
        "title": "An inventory, group_vars or host_vars file for nftfarm.lb",
        "allOf": [_ref("variables"), {"additionalProperties": _ref("group")}],
        "definitions": {"variables": variables, "group": group, "later": later, **writer.definitions},
    }


class _Writer:
    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}

    def properties(self, keys: Mapping[str, Key]) -> Schema:
        return {
            name: {"description": " ".join(sentences(key)), **self.value(key.parser.shape)}
            for name, key in keys.items()
        }

    def value(self, shape: shapes.Shape) -> Schema:
        return {"anyOf": [*self._forms(shape), _ref("later")]}

    def _forms(self, shape: shapes.Shape) -> list[Schema]:  # noqa: C901
        match shape:
            case shapes.Whole(lowest, highest):
                return [{"type": "integer", "minimum": lowest, "maximum": highest}, _text(_pattern(shape))]
            case shapes.Duration(shortest, longest):
                return [{"type": "number", "minimum": shortest, "maximum": longest}, _text(_pattern(shape))]
            case shapes.Flag(otherwise):
                switches = [{"enum": [True, False, 0, 1]}, _text(_any_case([*values.ON, *values.OFF, "0", "1"]))]
                return switches + (self._forms(otherwise) if otherwise else [])
            case shapes.Words(options):
                offs = [{"const": False}, _text(_any_case(values.OFF))] if "none" in options else []
                return [{"enum": list(options)}, _text(_pattern(shape)), *offs]
            case shapes.Text(_, pattern, may_be_a_number):
                return [_text(pattern), *([{"type": "number"}] if may_be_a_number else [])]
            case shapes.Several(item):
                one = _pattern(item)
                forms = [*self._forms(item), _text(rf"[\s,]*(?:{one})(?:[\s,]+(?:{one}))*[\s,]*")]
                return [*forms, _list([*forms, _ref("later")]) | {"minItems": 1}]
            case shapes.Listed(item):
                return [*self._forms(item), _list(self.value(item)["anyOf"]), {"type": "null"}]
            case shapes.Keyed(_, item):
                return [{"type": "object", "additionalProperties": self.value(item)}]
            case shapes.Table(name, keys):
                self.definitions[name] = self._mapping(keys)
                return [_ref(name)]
            case shapes.Typed():
                return self._typed(shape)
            case shapes.Either(first, second):
                return [*self._forms(first), *self._forms(second)]
            case _:
                assert_never(shape)

    def _mapping(self, keys: Mapping[str, Key]) -> Schema:
        required = [name for name, key in keys.items() if key.required_like]
        schema = {"type": "object", "properties": self.properties(keys), "additionalProperties": False}
        return schema | ({"required": required} if required else {})

    def _typed(self, typed: shapes.Typed) -> list[Schema]:
        for kind, keys in typed.tables.items():
            schema = self.definitions[f"{typed.name}_{kind}"] = self._mapping(keys)
            schema["properties"] = {"type": self.value(shapes.Words((kind,))), **schema["properties"]}
            if kind not in typed.implied:
                schema["required"] = ["type", *schema.get("required", ())]
        return [_ref(f"{typed.name}_{kind}") for kind in typed.tables]


def _pattern(shape: shapes.Shape) -> str:
    """One value, written as text."""
    match shape:
        case shapes.Whole():
            return values.WHOLE
        case shapes.Duration():
            return re.sub(r"(?<!\\)[a-z]+(?=[|)])|\[[a-z]+\]", lambda unit: _either_case(unit[0]), values.DURATION)
        case shapes.Words(options):
            return _any_case(options)
        case shapes.Text(_, pattern):
            return pattern
        case shapes.Either(first, second):
            return f"{_pattern(first)}|{_pattern(second)}"
    raise TypeError(f"{shape} is no single value")


def _any_case(words: Iterable[str]) -> str:
    """A schema's patterns have no flags."""
    return "|".join(_either_case(word.lower()).replace("_", "[_-]") for word in words)


def _either_case(word: str) -> str:
    if word.startswith("["):
        return word[:-1] + word[1:].upper()
    return re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", word)


def _text(pattern: str) -> Schema:
    return {"type": "string", "pattern": rf"^\s*(?:{pattern})\s*$"}


def _list(forms: list[Schema]) -> Schema:
    return {"type": "array", "items": {"anyOf": [*forms, {"type": "array"}]}}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}
