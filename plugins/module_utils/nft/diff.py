"""Work out the steps from a live table to a desired one. Pure: it neither reads nor writes the kernel."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Container, Hashable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from . import syntax
from .model import SET_KINDS, Item, Key, Table

# Moving an element takes about 5 kB of memory, and a flood can fill a set with millions.
_MOST_MOVED = 100_000


@dataclass(frozen=True, eq=False)
class Step:
    """One operation: ``add``, ``update``, ``delete`` or ``flush``.

    An added rule goes before the live rule with the handle ``before``, or at the end. ``old`` is what an update
    replaces. A ``learnt`` element is not from the ruleset: it moves from a dynamic set to its successor.
    """

    verb: str
    item: Item
    before: int = 0
    old: Item | None = None
    learnt: bool = False


def is_dynamic(declaration: Item) -> bool:
    """Say whether traffic or other programs fill a set, so that undeclared elements are not drift."""
    return bool(syntax.flags(declaration.text) & {"dynamic", "timeout"})


def needs_elements(live: Table, desired: Table, name: str, recreate: Container[Item] = ()) -> bool:
    """Say whether the comparison must know the live elements of a desired set."""
    old, new = live.declarations.get(("set", name)), desired.declarations["set", name]
    if old is None:
        return False
    if old.identity != new.identity or new in recreate:
        return not is_dynamic(new) or _same_elements_fit(old, new)
    return not is_dynamic(new) or bool(desired.elements[name])


def compare(live: Table | None, desired: Table | None, recreate: Container[Item] = ()) -> list[Step]:
    """Return the steps, in an order that the kernel accepts.

    A set missing from ``desired.elements`` is unmanaged. ``live.elements`` holds the sets that `needs_elements` names.
    The desired declarations in ``recreate`` are replaced even if they are unchanged.
    """
    if desired is None:
        return [Step("delete", live.header)] if live else []
    if live is None:
        return [Step("add", item) for item in desired.items()]
    declarations = list(_declarations(live, desired, recreate))
    gone = {step.item.key for step in declarations if step.verb == "delete"}
    contents = [Step("flush", live.declarations[key]) for key in sorted(gone) if key[0] == "chain"]
    for name, rules in desired.rules.items():
        contents += _rules(live.rules.get(name, []), rules, gone, chain_is_new=("chain", name) in gone)
    for name, elements in desired.elements.items():
        contents += _elements(desired.declarations["set", name], live.elements.get(name, []), elements, gone)
    if live.header.identity != desired.header.identity:
        declarations.append(Step("update", desired.header, old=live.header))
    return sorted(declarations + contents, key=_order)


def _order(step: Step) -> int:
    """Free things from the users down, then create them from the declarations up."""
    if step.verb in ("add", "update"):
        return {"element": 6, "rule": 7}.get(step.item.kind, 5)
    if step.item.kind == "rule" or (step.verb, step.item.kind) == ("flush", "chain"):
        return 0
    if step.item.kind == "element" or step.verb == "flush":
        return 1
    return 2 if step.item.kind in SET_KINDS else 3


def _declarations(live: Table, desired: Table, recreate: Container[Item]) -> Iterator[Step]:
    yield from (Step("delete", old) for key, old in live.declarations.items() if key not in desired.declarations)
    for key, new in desired.declarations.items():
        old = live.declarations.get(key)
        if old is None:
            yield Step("add", new)
        elif new in recreate or _must_recreate(old, new, live, desired):
            yield from (Step("delete", old), Step("add", new))
        elif old.identity != new.identity:
            yield Step("update", new, old=old)


def _must_recreate(old: Item, new: Item, live: Table, desired: Table) -> bool:
    if old.identity == new.identity:
        # The elements of a constant set are frozen while a rule uses it.
        return (
            "constant" in syntax.flags(new.text)
            and new.name in desired.elements
            and _identities(live.elements[new.name]) != _identities(desired.elements[new.name])
        )
    if new.kind == "chain":
        # Kernels disagree on what naming a hooked device again means, so only other chains change policy in place.
        return "dev" in new.json or _without_policy(old) != _without_policy(new)
    # An updated quota keeps its usage. The kernel changes nothing else in place.
    return new.kind != "quota"


def _without_policy(chain: Item) -> str:
    return re.sub(r"policy \w+", "", syntax.uncommented(chain.text))


def _rules(live: list[Item], desired: list[Item], gone: set[Key], *, chain_is_new: bool) -> list[Step]:
    # A rule holds on to what it uses, so it must go and come back when that is recreated.
    staying = [] if chain_is_new else [rule for rule in live if not gone or gone.isdisjoint(rule.uses)]
    kept = _common(staying, desired)
    kept_live = set(kept.values())
    removed = [rule for rule in live if rule not in kept_live]
    earlier: dict[Hashable, list[Item]] = defaultdict(list)
    for rule in removed:
        earlier[rule.identity].append(rule)
    additions, before = [], 0
    for rule in reversed(desired):
        if rule in kept:
            before = kept[rule].handle
        else:
            twins = earlier[rule.identity]
            additions.append(Step("add", _with_state(rule, twins.pop()) if twins else rule, before))
    return [Step("delete", rule) for rule in removed if not chain_is_new] + additions[::-1]


def _common(live: list[Item], desired: list[Item]) -> dict[Item, Item]:
    """Pair desired rules with live rules that are equal and already in the right order."""
    old, new = [rule.identity for rule in live], [rule.identity for rule in desired]
    runs = [(0, 0, len(old))] if old == new else SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return {desired[j + n]: live[i + n] for i, j, length in runs for n in range(length)}


def _with_state(item: Item, live: Item) -> Item:
    """Carry the counts and used quota of a live item over to its successor."""
    return replace(item, json=live.json, text=live.text)


def _elements(declared: Item, live: list[Item], desired: list[Item], gone: set[Key]) -> list[Step]:
    wanted = {_key(item): item for item in desired}
    present = {_key(item): item for item in live}
    if declared.key in gone:
        learnt = [item for key, item in present.items() if key not in wanted and _can_stay(item, declared, gone)]
        room = declared.json.get("size", len(desired) + len(learnt)) - len(desired)
        learnt.sort(key=lambda item: -syntax.element_options(item.json).get("expires", 0))
        moved = [Step("add", _with_time_left(item), learnt=True) for item in learnt[: max(min(room, _MOST_MOVED), 0)]]
        return [Step("add", item) for item in desired] + moved
    stale = {key for key, item in present.items() if _is_stale(item, wanted.get(key), declared, gone)}
    missing = [item for key, item in wanted.items() if key in stale or key not in present]
    if (stale or missing) and "interval" in syntax.flags(declared.text) and not is_dynamic(declared):
        # nft merges and splits the ranges of one batch against its cache, wrongly on 1.0.6. Refilling is exact.
        refill = [
            item if key in stale or key not in present else _with_state(item, present[key])
            for key, item in wanted.items()
        ]
        return [Step("flush", declared), *(Step("add", item) for item in refill)]
    return [Step("delete", item) for key, item in present.items() if key in stale] + [
        Step("add", item) for item in missing
    ]


def _with_time_left(element: Item) -> Item:
    """Make the time left an element's own timeout, as the kernel refuses more than the new set's default.

    A rule can renew an element for longer than the timeout that it was added with, so that may be too short as well.
    """
    value = deepcopy(element.json)
    if "expires" in (options := syntax.element_options(value)):
        options["timeout"] = max(options.get("timeout", 1), options["expires"])
    return replace(element, json=value, text=syntax.element_text(value))


def _is_stale(live: Item, wanted: Item | None, declared: Item, gone: set[Key]) -> bool:
    if wanted is None:
        return not _can_stay(live, declared, gone)
    if gone and not gone.isdisjoint(live.uses):
        return True
    if is_dynamic(declared):
        # Traffic renews timeouts, so only the value of a declared element counts.
        return isinstance(live.json, list) and live.json[1] != wanted.json[1]
    return live.identity != wanted.identity


def _can_stay(undeclared: Item, declared: Item, gone: set[Key]) -> bool:
    return is_dynamic(declared) and (not gone or gone.isdisjoint(undeclared.uses))


def _same_elements_fit(old: Item, new: Item) -> bool:
    return syntax.flags(old.text) == syntax.flags(new.text) and all(
        old.json.get(part) == new.json.get(part) for part in ("type", "map", "stmt")
    )


def _key(element: Item) -> str:
    return json.dumps(syntax.element_key(element.json))


def _identities(elements: list[Item]) -> set[Hashable]:
    return {element.identity for element in elements}
