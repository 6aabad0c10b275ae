"""Which balancer of a cluster answers for a VIP."""

import pytest

from ansible_collections.nftfarm.lb.plugins.plugin_utils.run.holders import Holders
from inventories import VIP, farm, plan_of, survey_of

PEER, STRANGER = "02:00:00:00:00:03", "02:00:00:00:00:77"


def holder(surveys, **settings):
    plan = plan_of(None, {"east": ["lb1"]}, shop=farm(**settings))
    return Holders(plan, surveys).of(plan.farms[0], VIP)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        pytest.param({}, {}, "lb1", id="a new VIP goes to the first by name"),
        pytest.param({"answered_by": {VIP: PEER}}, {"held": [VIP]}, "lb2", id="its holder keeps it"),
        pytest.param({}, {"declared_vips": [VIP]}, "lb2", id="one that waits for it keeps its claim"),
        pytest.param({"declared_vips": [VIP]}, {"held": [VIP]}, "lb2", id="holding beats waiting"),
        pytest.param({"held": [VIP]}, {"held": [VIP]}, "lb1", id="of two holders one remains"),
        pytest.param({"answered_by": {VIP: STRANGER}}, {}, None, id="nobody takes it from a stranger"),
    ],
)
def test_one_balancer_at_most_is_chosen(first, second, expected):
    assert holder({"lb1": survey_of(**first), "lb2": survey_of(PEER, **second)}) == expected


def test_a_run_without_the_holder_gives_the_vip_to_nobody():
    assert holder({"lb1": survey_of(answered_by={VIP: PEER})}) is None


def test_a_run_without_the_first_balancer_does_not_give_the_vip_to_the_second():
    assert holder({"lb2": survey_of(PEER)}) == "lb1"


def test_a_vip_moves_to_its_new_cluster_when_the_old_holder_is_in_the_run():
    surveys = {"lb1": survey_of(answered_by={VIP: PEER}), "lb2": survey_of(PEER, held=[VIP])}
    assert holder(surveys, balancers="east") == "lb1"
