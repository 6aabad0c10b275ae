"""A setting that would break connections is refused, in words that name the farm, the key, the value and the cure."""

import pytest

from ansible_collections.nftfarm.lb.plugins.plugin_utils.inventory.faults import RefusedError
from inventories import VIP, VIP6, farm, faults_of, plan_of

STATELESS = ("dsr", "l3dr", "stateless_nat")
# The settings, then what the message must name: the key, the value and the cure.
BAD_FARMS = [
    *(
        ({"topology": name, "scheduler": scheduler, "protocols": protocols}, "scheduler", scheduler, "use hash")
        for name in STATELESS
        for scheduler, protocols in (("round_robin", "tcp"), ("random", ["udp", "sctp"]))
    ),
    ({"topology": "dsr", "backend_port": 8080}, "backend_port", "80 to 8080", "use stateless_nat or dnat"),
    ({"topology": "l3dr", "backend_port": 8080}, "backend_port", "80 to 8080", "use stateless_nat or dnat"),
    ({"topology": "stateless_nat", "ports": [80, 81], "backend_port": 8080}, "backend_port", "8080", "or dnat"),
    ({"ports": "all", "protocols": "all", "backend_port": 8080}, "backend_port", "8080", "list the protocols"),
    ({"topology": "stateless_nat", "vips": [VIP, "10.0.0.101"]}, "vips", "10.0.0.101", "its own backend_port"),
    ({"vips": "10.0.0.2", "ports": "ssh", "balancers": "balancers"}, "ports", "22 on 10.0.0.2", "leave that port out"),
    ({"vips": "10.0.0.3", "ports": "all", "protocols": "all"}, "ports", "all on 10.0.0.3", "use another VIP"),
    ({"vips": [VIP, VIP6]}, "vips", VIP6, "add an IPv6 address to lb_address"),
    ({"vips": "10.0.0.11"}, "vips", "10.0.0.11", "use a free address"),
    ({"vips": "10.0.0.300"}, "vips", "10.0.0.300", "write it like"),
    ({"vips": "10.0.0.0/24"}, "vips", "10.0.0.0/24", "list each address"),
    ({"vips": "127.0.0.1"}, "vips", "127.0.0.1", "routable"),
    ({"vips": "fd00::1%eth0"}, "vips", "fd00::1%eth0", "write it like"),
    ({"vips": f"{VIP}:80"}, "vips", "has a port", "give the address alone"),
    ({"backends": ["[fd00::13]:8080"]}, "backends[0].address", "has a port", "give the address alone"),
    ({"ports": "53/UDP"}, "ports", "53/UDP", "under protocols"),
    ({"topology": "NAT"}, "topology", "NAT", "use one of snat, dnat, stateless_nat"),
    ({"vips": []}, "vips", "empty", "give at least one"),
    ({"ports": ""}, "ports", "''", "give a number"),
    ({"ports": None}, "ports", "nothing", "give a number"),
    ({"ports": 0}, "ports", "0", "from 1 to 65535"),
    ({"ports": True}, "ports", "True", "from 1 to 65535"),
    ({"ports": "90-80"}, "ports", "90-80", "write 80-90"),
    ({"ports": "80;"}, "ports", "80;", "give a number"),
    ({"topology": "drs"}, "topology", "drs", "did you mean dsr?"),
    ({"scheduler": "roundrobin"}, "scheduler", "roundrobin", "did you mean round_robin?"),
    ({"scheduler": "leastconn"}, "scheduler", "leastconn", "did you mean least_conn?"),
    ({"scheduler": "least_conn", "protocols": "udp"}, "scheduler", "least_conn", "use least_time or hash"),
    ({"scheduler": "least_conn", "offload": True}, "offload", "true", "drop one of the two"),
    ({"scheduler": "least_time", "protocols": "udp"}, "check", "least_time", "give an http"),
    ({"response_time": "check"}, "response_time", "check", "use scheduler: least_time"),
    ({"hash_on": "srcaddr"}, "hash_on", "srcaddr", "did you mean src_addr?"),
    ({"protocols": "gre"}, "protocols", "gre", "use one of tcp, udp, sctp, all"),
    ({"topolgy": "dsr"}, "topolgy", "dsr", "did you mean topology?"),
    ({"vip": VIP}, "vip", VIP, "did you mean vips?"),
    ({"group": "wbe"}, "group", "wbe", "add it"),
    ({"balancers": "balancer"}, "balancers", "balancer", "did you mean balancers?"),
    ({"balancers": "web"}, "balancers", "web1, web2", "make it a child"),
    ({"topology": "l3dr", "dscp": {VIP: 46}}, "dscp", "46", "use one of 3, 7"),
    ({"backends": [{"address": "10.0.0.13", "wieght": 2}]}, "backends[0].wieght", "2", "did you mean weight?"),
    ({"backends": ["10.0.0.11"]}, "backends", "10.0.0.11", "list it once"),
]


@pytest.mark.parametrize(("settings", "key", "value", "cure"), BAD_FARMS, ids=lambda item: str(item)[:40])
def test_a_bad_farm_is_refused_with_its_name_key_value_and_cure(settings, key, value, cure):
    faults = faults_of(shop=farm(**settings))
    assert {fault.partition(": ")[0] for fault in faults} == {f"lb_farm_shop.{key}"}
    assert value in faults[-1]
    assert cure in faults[-1]


@pytest.mark.parametrize(
    "settings",
    [
        *({"topology": name, "scheduler": "round_robin", "protocols": "udp"} for name in STATELESS),
        {"topology": "dnat", "scheduler": "random"},
        {"topology": "dsr", "backend_port": 80},
        {"topology": "dnat", "vips": [VIP, "10.0.0.101"]},
        {"vips": "10.0.0.2", "ports": 80},
        {"vips": "10.0.0.2", "ports": 22, "protocols": "udp"},
        {"ports": 22},
    ],
    ids=str,
)
def test_the_harmless_neighbour_of_a_bad_farm_is_accepted(settings):
    assert [found.name for found in plan_of(shop=farm(**settings)).farms] == ["shop"]


def test_two_farms_on_one_vip_and_port_are_refused():
    [fault] = faults_of(one=farm(ports="70-90"), two=farm(ports=[80, 443]))
    assert fault.startswith(f"lb_farm_two.ports: {VIP} tcp port 80 is also served by lb_farm_one; give one of them")


@pytest.mark.parametrize("other", ["stateless_nat", "dnat"])
def test_a_stateless_nat_farm_cannot_share_a_backend_port(other):
    first = farm(topology="stateless_nat")
    faults = faults_of(one=first, two=farm(topology=other, vips="10.0.0.101", ports=81, backend_port=80))
    assert faults[0].startswith("lb_farm_two.backend_port: stateless_nat cannot tell")
    assert all(word in faults[0] for word in ("10.0.0.11 tcp port 80", "lb_farm_one", "its own backend_port"))


def test_ssh_on_another_port_is_protected_there():
    hosts = {"lb1": {"ansible_port": 2222}}
    assert plan_of(hosts, shop=farm(vips="10.0.0.2", ports=22)).farms
    assert "SSH connection to lb1 (port 2222)" in faults_of(hosts, shop=farm(vips="10.0.0.2", ports="2000-3000"))[0]


def test_one_vip_cannot_belong_to_two_clusters():
    groups = {"east": ["lb1"], "west": ["lb2"]}
    [fault] = faults_of(None, groups, one=farm(balancers="east"), two=farm(balancers="west", ports=81))
    assert fault.startswith(f"lb_farm_two.balancers: {VIP} would be held both")


def test_a_farm_with_an_empty_group_is_refused():
    assert faults_of(None, {"web": []}, shop=farm()) == [
        "lb_farm_shop.group: the group 'web' is empty; add a host, or delete the farm"
    ]


def test_a_farm_that_hosts_see_differently_is_refused():
    [fault] = faults_of({"web2": {"lb_farm_shop": farm(ports=81)}}, shop=farm())
    assert all(word in fault for word in ("lb_farm_shop", "lb1 sees", "web2 sees", "one place"))


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"lb_weight": -1}, ("lb_farm_shop: lb_weight of web1", "-1", "from 0 to")),
        ({"lb_weight": {"shpo": 2}}, ("lb_weight of web1", "shpo", "did you mean shop?")),
        ({"lb_state": "drain"}, ("lb_farm_shop: lb_state of web1", "drain", "did you mean draining?")),
        ({"lb_present": "maybe"}, ("lb_present of web1", "maybe", "one of the two")),
        ({"lb_address": ["10.0.0.8", "10.0.0.9"]}, ("lb_address of web1", "10.0.0.9", "one IPv4")),
        ({"ansible_host": "web1.example.org"}, ("lb_farm_shop", "web1.example.org", "set lb_address")),
    ],
    ids=str,
)
def test_a_bad_host_variable_names_the_host(variables, words):
    [fault] = faults_of({"web1": variables}, shop=farm())
    assert [word for word in words if word not in fault] == []


@pytest.mark.parametrize("name", ["a b", 'a"', "a;b", "a\n", "a/b", "a}", "é", "", "-a", "a" * 65])
def test_a_name_that_nftables_could_misread_cannot_name_a_farm(name):
    assert "cannot name a farm" in faults_of(**{name: farm()})[0]


def test_all_faults_are_listed_at_once():
    with pytest.raises(RefusedError) as refusal:
        plan_of(
            {"web2": {"lb_weight": {"one": "heavy"}}},
            one=farm(topology="dsr", scheduler="random", backend_port=8080, colour="red"),
            two=farm(vips=[VIP, VIP6], hash_seed=0),
            three=farm(vips=["x", "y"], ports=[0, 70000]),
        )
    heading, *lines = str(refusal.value).splitlines()
    assert heading == "Refused, with 11 faults:"
    assert sorted(line.split(": ")[0].removeprefix("- lb_farm_") for line in lines) == [
        *("one", "one.backend_port", "one.colour", "one.scheduler"),
        *("three.ports", "three.ports", "three.vips", "three.vips"),
        *("two.hash_seed", "two.ports", "two.vips"),
    ]
