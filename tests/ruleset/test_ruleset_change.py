"""Devices, unmanaged sets, joint transactions, failures and scale."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from nft_host import as_nft_loads

from ansible_collections.nftfarm.lb.plugins.module_utils.nft.kernel import NftError
from ansible_collections.nftfarm.lb.plugins.module_utils.nft.sandbox import compile_ruleset

DEVICES = """table netdev t {
    set uplinks { type iface_index; elements = { "eth0", "eth2" } }
    chain out { iifname "eth1" counter; fwd ip to 10.0.0.1 device "eth1"; iif eth1 drop; fwd to "eth0"; }
    chain in0 { type filter hook ingress device "eth0" priority 0; goto out; }
    chain in1 { type filter hook ingress device eth1 priority 0; goto out; }
    chain both { type filter hook ingress devices = { eth0, eth1 } priority 1; }
}"""
POOLS = {"unmanaged": ["pool/*", "pins/*"]}


def farms(names, *, seed=1, size=256):
    """Farms as a balancer has them. The seed and size are those of the first."""
    parts = []
    for name in names:
        parts.append(f"""
            map pool/{name} {{ typeof numgen inc mod 2 : verdict; size {size}; }}
            map pins/{name} {{ type ipv4_addr : mark; flags dynamic,timeout; size 64; }}
            chain backend/{name} {{
                update @pins/{name} {{ ip saddr timeout {seed}m : meta mark }} counter
            }}
            chain farm/{name} {{ counter jhash ip saddr mod 256 seed {seed} vmap @pool/{name}; }}""")
        seed, size = 1, 256
    return "table ip t {" + "".join(parts) + "\n}"


def bucket(verb, name, target=None):
    elements = [[0, {"goto": {"target": target}}]] if target else [0]
    return {verb: {"element": {"family": "ip", "table": "t", "name": f"pool/{name}", "elem": elements}}}


def test_a_missing_device_is_named(host):
    with pytest.raises(NftError, match="device eth1 does not exist on this host"):
        compile_ruleset(DEVICES)


def test_the_parts_for_a_missing_device_are_loaded_once_it_appears(host):
    assert compile_ruleset(DEVICES, skip_absent_devices=True).absent_devices == {"eth1", "eth2"}
    host.apply(DEVICES, skip_absent_devices=True)
    listing = host.listing()
    assert [line.split(" counter")[0].strip() for line in listing.splitlines() if "eth1" in line] == ['iifname "eth1"']
    assert all(part in listing for part in ("chain in0", "chain both", 'fwd to "eth0"'))
    host.ip("link add eth1 type veth")
    assert host.apply(DEVICES, skip_absent_devices=True).changed
    assert all(part in host.listing() for part in ("chain in1", 'device "eth1"', 'iif "eth1"'))


def test_a_device_made_again_is_drift(host):
    host.apply(DEVICES, skip_absent_devices=True)
    before = host.contents()
    host.ip("link del eth0")
    host.ip("link add eth0 type veth")
    assert host.apply(DEVICES, skip_absent_devices=True).changed
    assert host.contents() == before


def test_a_device_may_be_given_by_index(host):
    host.ip("link add eth7 index 77 type veth")
    host.apply("table ip t { chain c { iif 77 drop; }; }")
    assert 'iif "eth7"' in host.listing()


def test_the_policy_of_a_chain_on_a_device_changes(host):
    text = 'table netdev t { chain c { type filter hook ingress device "lo" priority 0; policy accept; counter; }; }'
    host.apply(text)
    assert host.delivers(7)
    host.apply(text.replace("accept", "drop"))
    assert "packets 1 " in host.listing()
    assert not host.delivers(7)


def test_unmanaged_elements_stay_and_a_new_or_recreated_set_is_reported(host):
    assert host.apply(farms("a"), **POOLS).emptied == {("ip", "t", "pool/a"), ("ip", "t", "pins/a")}
    host.kernel.run([bucket("add", "a", "backend/a")])
    assert host.apply(farms("a", seed=2), **POOLS).emptied == set()
    assert host.kernel.elements("ip", "t", "pool/a") == [[0, {"goto": {"target": "backend/a"}}]]
    assert host.apply(farms("a", size=512), **POOLS).emptied == {("ip", "t", "pool/a")}
    assert host.kernel.elements("ip", "t", "pool/a") == []


def test_elements_declared_for_an_unmanaged_set_are_refused(host):
    with pytest.raises(NftError, match=r"set s .* is unmanaged"):
        host.plan("table ip t { set s { type mark; elements = { 1 }; }; }", unmanaged=["s"])


@pytest.mark.parametrize("size", [256, 512], ids=["in JSON", "in nft syntax"])
def test_element_commands_free_old_chains_and_reach_new_ones_in_the_same_transaction(host, size):
    host.apply(farms("ab") + "\nadd chain ip t old", **POOLS)
    host.kernel.run([bucket("add", "b", "old")])
    change = host.plan(farms("ab", size=size) + "\nadd chain ip t new", **POOLS)
    before = host.generation()
    change.commit(host.kernel, [bucket("delete", "b")], [bucket("add", "b", "new")])
    assert change.is_json == (size == 256)
    assert host.generation() == before + 1
    assert host.kernel.elements("ip", "t", "pool/b") == [[0, {"goto": {"target": "new"}}]]


def test_element_commands_run_when_nothing_else_changes(host):
    host.apply(farms("a"), **POOLS)
    host.plan(farms("a"), **POOLS).commit(host.kernel, last=[bucket("add", "a", "backend/a")])
    assert len(host.kernel.elements("ip", "t", "pool/a")) == 1


@pytest.mark.parametrize("old", ["", farms("a")], ids=["first load", "later change"])
def test_a_failed_transaction_takes_back_what_went_ahead_and_quotes_the_command(host, old):
    host.apply(old, **POOLS)
    before = host.listing()
    with pytest.raises(NftError, match="goto nowhere"):
        host.plan(farms("ab"), **POOLS).commit(host.kernel, last=[bucket("add", "b", "nowhere")])
    assert host.listing() == before


def test_a_failed_transaction_leaves_the_table_awake(host):
    host.apply(farms("a"), **POOLS)
    before = host.listing()
    change = host.plan(farms("a").replace("t {", "t { flags dormant;", 1), **POOLS)
    with pytest.raises(NftError, match="goto nowhere"):
        change.commit(host.kernel, last=[bucket("add", "a", "nowhere")])
    assert host.listing() == before


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("table ip t {\n chain c {\n  tcp dport htp accept\n }\n}", r"line 3:(.|\n)*tcp dport htp accept"),
        ("table ip t {\n chain c {\n  jump nowhere\n }\n}", r"line 3:(.|\n)*jump nowhere"),
        ('include "/no/such.nft"', "/no/such.nft"),
        ('{"nftables": [\n{"table": }]}', "line 2: invalid JSON"),
        ({"tables": []}, "must have the form"),
        ({"nftables": [{"table": {"family": "ip", "name": "t"}}, {"chain": {"table": "x"}}]}, 'command 2(.|\n)*"x"'),
        ("table ip t { flags owner; }", "flags owner"),
        ("table ip t\n\0table ip u", "NUL"),
    ],
)
def test_a_bad_ruleset_is_refused_with_its_place(source, message):
    with pytest.raises(NftError, match=message):
        compile_ruleset(source)


def test_without_the_right_to_make_a_namespace_nothing_is_loaded(host):
    host.nft("table ip foreign")
    os.seteuid(65534)
    try:
        with pytest.raises(NftError, match="cannot make a network namespace"):
            compile_ruleset("flush ruleset")
    finally:
        os.seteuid(0)
    assert host.kernel.tables() == {("ip", "foreign")}


def test_compiling_leaks_no_descriptor(host):
    compile_ruleset(DEVICES, skip_absent_devices=True)
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    for _ in range(5):
        host.plan(DEVICES, skip_absent_devices=True)
        with pytest.raises(NftError):
            compile_ruleset("nonsense")
    assert len(os.listdir("/proc/self/fd")) <= before  # noqa: PTH208


def test_no_packet_is_lost_while_the_rule_that_admits_it_is_replaced(host):
    def ruleset(number):
        return f"""table ip t {{
            set open {{ typeof udp dport; size {8 + number % 2}; elements = {{ 7 }}; }}
            chain c {{ type filter hook input priority {number // 3}; policy drop; udp dport @open accept; }}
        }}"""

    def send():
        results = []
        while not done.is_set():
            results.append(host.delivers(7))
        return results

    host.apply(ruleset(0))
    done = threading.Event()
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(send)
        try:
            for number in range(1, 7):
                host.plan(ruleset(number)).commit(host.kernel)
        finally:
            done.set()
    assert set(sent.result()) == {True}
    assert host.contents() == as_nft_loads(ruleset(6))


def test_a_change_to_one_of_many_farms_touches_only_that_farm(host):
    names = [f"f{number}" for number in range(300)]
    host.apply(farms(names), **POOLS)
    before = host.listing().splitlines()
    host.apply(farms(names, seed=2), **POOLS)
    replaced = set(before) ^ set(host.listing().splitlines())
    assert len(replaced) == 4
    assert all("/f0 " in line for line in replaced)


def test_a_full_unmanaged_set_costs_nothing_to_compare_or_to_list_beside(host):
    text = "table ip t { set big { type mark; }; set small { type mark; elements = { 1 }; }; }"
    host.apply(text, unmanaged=["big"])
    host.nft(f"add element ip t big {{ {','.join(map(str, range(100_000)))} }}")

    def cost(work):
        start = time.process_time()
        work()
        return time.process_time() - start

    plan, tables = cost(lambda: host.plan(text, unmanaged=["big"])), cost(host.kernel.tables)
    dump = cost(lambda: host.kernel.elements("ip", "t", "big"))
    assert plan < dump / 10
    assert tables < dump / 50
