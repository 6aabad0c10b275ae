"""Inventories that no balancer could load are refused, and the largest part is named."""

from inventories import farm, faults_of


def test_too_many_farms_are_refused():
    assert faults_of(**{f"f{number}": farm() for number in range(10_001)}) == [
        "lb_farm_*: 10001 farms are over 10000; split the inventory"
    ]


def test_too_many_services_are_refused():
    vips = [f"10.1.{high}.{low}" for high in range(4) for low in range(1, 251)]
    [fault] = faults_of(small=farm(), wide=farm(vips=vips, ports=list(range(1, 2002, 2))))
    assert fault.startswith("lb_farm_wide: has 1001000 of 1001001 combinations")


def test_too_many_buckets_are_refused():
    hosts = {"web1": {"lb_weight": 2000}}
    [fault] = faults_of(hosts, **{f"f{port}": farm(ports=port) for port in range(1000, 1123)})
    assert "buckets, and 8000000 is the limit" in fault
