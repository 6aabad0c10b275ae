"""Farms side by side, against a check that compares every pair."""

from itertools import combinations, product

from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.nftfarm.lb.plugins.plugin_utils.inventory.faults import RefusedError
from inventories import VIP, farm, faults_of, plan_of

# The first and the last get the same tag by default.
VIPS = [VIP, "10.0.0.101", "10.0.0.113"]


@st.composite
def farms(draw):
    first = draw(st.integers(1, 6))
    return {
        "vips": [draw(st.sampled_from(VIPS))],
        "ports": f"{first}-{first + draw(st.integers(0, 3))}",
        "protocols": draw(st.sampled_from([["tcp"], ["udp"], ["tcp", "udp"]])),
        "topology": draw(st.sampled_from(["snat", "dnat", "stateless_nat", "dsr", "l3dr"])),
        "backends": draw(st.lists(st.sampled_from(["10.0.0.21", "10.0.0.22"]), min_size=1, unique=True)),
    }


def uses(settings, key):
    first, last = map(int, settings["ports"].split("-"))
    return set(product(settings[key], settings["protocols"], range(first, last + 1)))


def clash(one, other):
    topologies, vips = {one["topology"], other["topology"]}, {*one["vips"], *other["vips"]}
    alike_at_backend = topologies in ({"stateless_nat"}, {"stateless_nat", "dnat"}) or (
        topologies == {"l3dr"} and vips == {VIPS[0], VIPS[2]}
    )
    return bool(
        uses(one, "vips") & uses(other, "vips")
        or (alike_at_backend and uses(one, "backends") & uses(other, "backends"))
    )


@settings(max_examples=300)
@given(st.lists(farms(), min_size=2, max_size=6))
def test_exactly_the_farms_that_clash_are_named(drawn):
    by_name = {f"f{index}": settings for index, settings in enumerate(drawn)}
    pairs = [pair for pair in combinations(by_name, 2) if clash(*map(by_name.get, pair))]
    try:
        plan_of(**by_name)
        message = ""
    except RefusedError as refusal:
        message = str(refusal)
    assert {name for name in by_name if f"lb_farm_{name}" in message} == {name for pair in pairs for name in pair}


def tags(**farms):
    return {vip: tag for found in plan_of(**farms).farms for vip, tag in found.dscp.items()}


def test_an_l3dr_tag_stays_put_when_other_farms_and_vips_come():
    alone = tags(shop=farm(topology="l3dr"))
    crowded = tags(a=farm(topology="l3dr", vips="10.0.0.98"), shop=farm(topology="l3dr", vips=["10.0.0.99", VIP]))
    assert alone == {VIP: crowded[VIP]}
    assert len(set(crowded.values())) == 3


def test_default_tags_never_change_since_backends_and_balancers_are_updated_apart():
    assert tags(shop=farm(topology="l3dr", vips=VIPS[:2])) == {VIP: 27, VIPS[1]: 31}


def test_the_cure_for_two_vips_with_one_tag_works():
    one, two = farm(topology="l3dr"), farm(topology="l3dr", vips=VIPS[2])
    assert f'dscp: {{"{VIPS[2]}": 63}}' in faults_of(one=one, two=two)[0]
    assert tags(one=one, two=two | {"dscp": {VIPS[2]: 63}}) == tags(one=one) | {VIPS[2]: 63}
