"""Drift is repaired, and state and other people's tables are kept."""

import re

import pytest
from nft_host import as_nft_loads

RULESET = """
table inet t {
    counter total { }
    quota budget { over 1 mbytes }
    limit slow { rate 5/second }
    set ports { type inet_service; counter; elements = { 7, 8 } }
    set nets { type ipv4_addr; flags interval; auto-merge; elements = { 10.0.0.0/24, 10.0.2.0/24 } }
    set pairs { type ipv4_addr . inet_service; flags interval; elements = { 10.0.0.0/24 . 1-9 } }
    set fixed { type inet_service; flags constant; elements = { 1, 2 } }
    set seen { type inet_service; flags dynamic,timeout; timeout 1h; size 64; elements = { 1 } }
    map pool { typeof numgen inc mod 2 : ip daddr; size 4; elements = { 0 : 10.0.0.1 } }
    map next { type inet_service : verdict; elements = { 9 : jump side } }
    map limits { type inet_service : limit; elements = { 9 : "slow" } }
    chain side { tcp dport @fixed limit name "slow" ip daddr set numgen inc mod 1 map @pool; }
    chain input {
        type filter hook input priority 0; policy accept
        udp dport 7 counter name "total" quota name "budget" drop
        udp dport @ports counter
        udp dport 7 quota 2 mbytes
        meta l4proto udp update @seen { udp dport }
        udp dport vmap @next
        udp dport 13 drop
    }
}
"""
COMMANDS = {
    "rule added": "insert rule inet t input drop",
    "rules deleted": "flush chain inet t input",
    "policy": "add chain inet t input { policy drop; }",
    "dormant": "add table inet t { flags dormant; }",
    "element added": "add element inet t ports { 99 }",
    "element deleted": "delete element inet t ports { 7 }",
    "declared dynamic element deleted": "delete element inet t seen { 1 }",
    "range merged": "add element inet t nets { 10.0.1.0/24 }",
    "range of pairs added": "add element inet t pairs { 10.0.1.0/24 . 1-9 }",
    "value changed": "delete element inet t pool { 0 }; add element inet t pool { 0 : 10.9.9.9 }",
    "quota raised": "add quota inet t budget { over 9 mbytes }",
    "table deleted": "delete table inet t",
    "extra objects that use each other": """table inet t {
        counter x { }
        map x { type mark : verdict; elements = { 1 : goto y } }
        chain y { counter name "x"; }
        chain x { type filter hook output priority 0; meta mark vmap @x; meta mark vmap { 2 : jump y }; }
    }
    add element inet t next { 10 : jump y }""",
}
EDITS = {
    "priority": [("priority 0", "priority 7")],
    "hook": [("hook input", "hook output")],
    "base chain made regular": [("type filter hook input priority 0; policy accept", "")],
    "rules reordered": [("udp dport 13 drop", ""), ("udp dport @ports", "udp dport 13 drop\nudp dport @ports")],
    "rule comment": [("13 drop", '13 drop comment "why"')],
    "set type": [("type inet_service; counter;", "type mark; counter;"), ("udp dport @ports", "meta mark @ports")],
    "set made a map": [
        ("set ports { type inet_service; counter; elements = { 7, 8 }", "map ports { type inet_service : mark;"),
        ("udp dport @ports", ""),
    ],
    "typeof": [("numgen inc mod 2 :", "meta mark :"), ("numgen inc mod 1", "meta mark")],
    "set size": [("size 4", "size 8")],
    "set timeout": [("timeout 1h", "timeout 2m")],
    "auto-merge": [("auto-merge;", "")],
    "constant elements": [("{ 1, 2 }", "{ 1, 3 }")],
    "limit": [("5/second", "6/second")],
    "dormant with another priority": [("inet t {", "inet t { flags dormant;"), ("priority 0", "priority 7")],
}


def edited(name):
    text = RULESET
    for old, new in EDITS[name]:
        text = text.replace(old, new)
    return text


def traffic(host):
    host.apply(RULESET)
    for port in (7, 7, 8, 50):
        assert host.delivers(port)


def state(host):
    return sorted(
        re.findall(r"packets [1-9]\d* bytes \d+|used \d+ bytes|\b\d+(?= (?:timeout \w+ )?expires)", host.listing())
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_a_change_by_hand_is_repaired(host, name):
    host.apply(RULESET)
    host.nft(COMMANDS[name])
    change = host.apply(RULESET)
    before, after = change.diff()
    assert change.changed
    assert before != after
    assert host.contents() == as_nft_loads(RULESET)


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_applied_and_undone(host, name):
    host.apply(RULESET)
    for text in (edited(name), RULESET):
        assert host.apply(text).changed
        assert host.contents() == as_nft_loads(text)


def test_traffic_is_not_drift(host):
    traffic(host)
    before = host.generation()
    assert not host.apply(RULESET).changed
    assert host.generation() == before


@pytest.mark.parametrize(
    "name", ["priority", "rules reordered", "rule comment", "set size", "set timeout", "limit", "typeof"]
)
def test_counts_quotas_and_learnt_elements_outlive_an_edit(host, name):
    traffic(host)
    before = state(host)
    host.apply(edited(name))
    assert {"packets 3 bytes 87", "used 58 bytes", "50"} <= set(before)
    assert state(host) == before


def test_a_raised_quota_keeps_its_usage(host):
    traffic(host)
    host.apply(RULESET.replace("over 1 mbytes", "over 3 mbytes"))
    assert "over 3 mbytes used 58 bytes" in host.listing("quota inet t budget")


def test_the_other_rules_of_a_changed_chain_keep_their_handles(host):
    traffic(host)
    before = set(host.listing("chain inet t input").splitlines())
    host.apply(RULESET.replace("udp dport 7 quota", "udp dport 14 drop\nudp dport 7 quota"))
    assert before < set(host.listing("chain inet t input").splitlines())
    assert not host.delivers(14)


def test_ranges_that_stay_keep_their_counts(host):
    text = """table ip t {
        set nets { type ipv4_addr; flags interval; counter; elements = { 127.0.0.0/8 } }
        chain input { type filter hook input priority 0; ip saddr @nets; }
    }"""
    host.apply(text)
    assert host.delivers(7)
    host.apply(text.replace("/8", "/8, 10.0.0.0/8"))
    assert "127.0.0.0/8 counter packets 1 " in host.listing()


def test_foreign_tables_are_untouched_by_flush_ruleset_and_by_removal(host):
    host.nft("table ip t { chain c { counter; }; }; table arp a { chain c { }; }; table inet docker { chain c { }; }")
    before = host.listing()
    host.apply("flush ruleset\ntable inet docker\ndelete table inet docker\n" + RULESET)
    assert ("inet", "t") in host.kernel.tables()
    host.apply("", owned=[("inet", "t"), ("inet", "never")])
    assert host.listing() == before


def test_the_diff_shows_only_what_differs(host):
    traffic(host)
    before, after = host.plan(RULESET.replace("{ 7, 8 }", "{ 7, 9 }").replace("size 4", "size 5")).diff()
    assert re.findall(r"^\t\w+ (\w+) \{", after, re.MULTILINE) == ["side", "pool", "ports"]
    assert [line.split()[:2] for line in before.splitlines() if line not in after] == [["size", "4"], ["8", "counter"]]
    assert [line.split()[:2] for line in after.splitlines() if line not in before] == [["size", "5"], ["9", "counter"]]
    assert "7 counter" not in before + after


@pytest.mark.parametrize(
    ("kind", "body", "edit"),
    [
        ("timeout", "protocol tcp; l3proto ip; policy = { established : 7 };", (": 7", ": 9")),
        ("helper", 'type "ftp" protocol tcp; l3proto ip;', ("l3proto ip", "l3proto inet")),
        ("expectation", "protocol tcp; dport 7; timeout 1m; size 1; l3proto ip;", ("dport 7", "dport 9")),
    ],
    ids=["timeout", "helper", "expectation"],
)
def test_a_conntrack_object_can_be_changed_and_taken_away(host, kind, body, edit):
    use = f'ct {kind} x {{ {body} }}\nchain c {{ tcp dport 21 ct {kind} set "x"; }}'
    text = RULESET.replace("counter total { }", "counter total { }\n" + use)
    host.apply(text)
    host.apply(text.replace(body, body.replace(*edit)))
    assert edit[1] in host.listing()
    host.apply(RULESET)
    assert f"ct {kind}" not in host.listing()
