"""The steps from one table to another, on tables made by hand."""

from hypothesis import given, seed
from hypothesis import strategies as st

from ansible_collections.nftfarm.lb.plugins.module_utils.nft.diff import compare, needs_elements
from ansible_collections.nftfarm.lb.plugins.module_utils.nft.listing import declaration, element
from ansible_collections.nftfarm.lb.plugins.module_utils.nft.model import Item, Table

TABLE = ("ip", "t")
rule_lists = st.lists(st.sampled_from(["accept", "drop", "counter", "return", "meta mark @s"]), max_size=10)
mappings = st.dictionaries(st.integers(0, 8), st.integers(0, 2))


def table(rules=(), elements=None, *, flags="", size=99):
    """A table with the chain c and the map s, which is unmanaged unless it is given elements."""
    chain = declaration("chain", TABLE, {"name": "c"}, "")
    text = f"type mark : mark\nsize {size}" + f"\nflags {flags}" * bool(flags)
    mapping = declaration("map", TABLE, {"name": "s", "size": size}, text)
    return Table(
        declaration("table", TABLE, {"name": "t"}, ""),
        {chain.key: chain, mapping.key: mapping},
        {"c": [Item("rule", TABLE, "c", {}, text, text, handle) for handle, text in enumerate(rules, 1)]},
        {} if elements is None else {"s": [element(TABLE, "s", list(pair)) for pair in elements.items()]},
    )


def rules_after(live, steps):
    chain = [(rule.handle, rule.text) for rule in live.rules["c"]]
    for step in steps:
        handles = [handle for handle, _ in chain]
        if (step.verb, step.item.kind) == ("delete", "rule"):
            del chain[handles.index(step.item.handle)]
        elif (step.verb, step.item.kind) == ("add", "rule"):
            chain.insert(handles.index(step.before) if step.before else len(chain), (None, step.item.text))
        elif (step.verb, step.item.kind) == ("delete", "map"):
            assert all("@s" not in text for _, text in chain), "the map is still in use"
    return [text for _, text in chain]


def elements_after(elements, steps):
    elements = dict(elements)
    for step in steps:
        if step.item.kind == "map":
            elements = {}
        elif step.verb == "delete":
            del elements[step.item.json[0]]
        else:
            assert step.item.json[0] not in elements
            elements[step.item.json[0]] = step.item.json[1]
    return elements


@seed(1)
@given(rule_lists, rule_lists, st.sampled_from([98, 99]))
def test_the_steps_turn_any_chain_into_any_other(old, new, size):
    live = table(old)
    assert rules_after(live, compare(live, table(new, size=size))) == new


@seed(2)
@given(rule_lists, mappings, st.sampled_from(["", "interval", "dynamic", "constant"]))
def test_equal_tables_need_no_step(rules, elements, flags):
    assert compare(table(rules, elements, flags=flags), table(rules, elements, flags=flags)) == []


@seed(3)
@given(rule_lists, st.integers(0, 10))
def test_one_new_rule_is_one_step(rules, place):
    steps = compare(table(rules), table([*rules[:place], "log", *rules[place:]]))
    assert [(step.verb, step.item.text) for step in steps] == [("add", "log")]


@seed(4)
@given(mappings, mappings, st.sampled_from(["", "interval", "constant"]), st.sampled_from([98, 99]))
def test_a_static_map_ends_with_exactly_the_declared_elements(old, new, flags, size):
    steps = compare(table([], old, flags=flags), table([], new, flags=flags, size=size))
    assert elements_after(old, steps) == new


@seed(5)
@given(mappings, mappings, st.sampled_from([98, 99]))
def test_a_dynamic_map_keeps_what_it_learnt(old, new, size):
    steps = compare(table([], old, flags="dynamic"), table([], new, flags="dynamic", size=size))
    assert elements_after(old, steps) == old | new


def test_a_dynamic_map_that_shrinks_keeps_what_fits():
    old = dict.fromkeys(range(8), 0)
    kept = elements_after(old, compare(table([], old, flags="dynamic"), table([], {9: 1}, flags="dynamic", size=3)))
    assert len(kept) == 3
    assert kept[9] == 1


def test_a_dynamic_map_with_nothing_declared_is_not_listed():
    assert not needs_elements(table(flags="dynamic"), table([], {}, flags="dynamic"), "s")
    assert needs_elements(table(flags="dynamic"), table([], {1: 1}, flags="dynamic"), "s")


def test_an_element_that_a_rule_renewed_beyond_its_timeout_moves_with_its_time_left():
    live = table(elements={}, flags="dynamic,timeout")
    live.elements["s"] = [element(TABLE, "s", [{"elem": {"val": 1, "timeout": 60, "expires": 882}}, 2])]
    [moved] = [step for step in compare(live, table(elements={}, flags="dynamic,timeout", size=200)) if step.learnt]
    assert moved.item.json == [{"elem": {"val": 1, "timeout": 882, "expires": 882}}, 2]
