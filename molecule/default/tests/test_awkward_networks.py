"""Links of different MTUs, a balancer with one interface, asymmetric routes and neighbours that change."""

import json
import socket
import time
from contextlib import ExitStack

import pytest
from narrow import LARGE, ask_until_answered, forget_path_mtus, mtu

from lab.client import Client
from lab.description import Host
from lab.echo.protocol import NAIVE_UDP_PORT
from lab.process import run
from stage import backends_of, both_families, farm, staged, vip

IP_MTU_DISCOVER, NEVER = 10, 0

HOSTS = {
    "lb1": Host({"front": 2, "back": 1, "side": 2}, system="equipped", routes={"default": "router@front"}),
    "cramped": Host({"side": 20}, routes={"default": "lb1"}),
    "armed1": Host({"front": 21}, routes={"default": "lb2"}, serves=True),
    "armed2": Host({"front": 22}, routes={"default": "lb2"}, serves=True),
    "bypass": Host({"back": 9, "outside": 9}, forwarding=True),
}
# Requests from the front get narrower on their way, and so do replies to the side.
MTUS = {("lb1", "eth1"): 1400, ("lb1", "eth2"): 1300, ("cramped", "eth0"): 1300}
BACKENDS = {"back1", "back2"}
# Each with the number of its VIPs and its port. The hosts of `back` answer through lb1.
FARMS = {"snat": (100, 8080), "dnat": (101, 8081), "stateless_nat": (102, 8082)}
FARMS |= {"dsr": (103, 8083), "l3dr": (104, 8084), "tunnel": (105, 8085)}
STATELESS = ["stateless_nat", "dsr", "l3dr", "tunnel"]
STICKY = {f"sticky_{name}": (110 + index, 8086 + index) for index, name in enumerate(STATELESS)}
WILDCARD = {"l3dr": 117, "tunnel": 118}
# So few that lb2 compares a packet with each in turn, without a map.
ONE_ARMED = {"dnat": (120, 80), "stateless_nat": (121, 443), "dsr": (122, 53)}
SPLITTABLE = "table ip lab { chain out { type filter hook output priority 0; udp length < 1380 ip frag-off set 0; }; }"

each_farm = pytest.mark.parametrize("name", FARMS)


def service(name, family, farms=FARMS | STICKY):
    return vip(farms[name][0], family), farms[name][1]


def hold_on_back1(stage, stack, *service):
    candidates = (stack.enter_context(stage.client.connect(*service)) for _ in range(40))
    return next(flow for flow in candidates if flow.ask().backend == "back1")


def offer_full_segments(stage, host):
    """As behind a narrow hop, so that TCP's own negotiation does not spare the balancer."""
    for family in (4, 6):
        gateway = stage[host].run(f"ip -{family} route show default").stdout.split()[2]
        stage[host].run(f"ip -{family} route change default via {gateway} advmss 1440")


@pytest.fixture(scope="module")
def stage():
    with staged("lb2", "near2", *BACKENDS, **HOSTS) as stage:
        for (host, device), size in (MTUS | {(name, "eth0"): 1400 for name in BACKENDS}).items():
            stage[host].run(f"ip link set {device} mtu {size}")
        for host in ("cramped", *BACKENDS):
            offer_full_segments(stage, host)
        stage["router"].run("ip link set eth3 down")
        common, farms = {"protocols": ["tcp", "udp"], "check": "none"}, {}
        pins = dict.fromkeys(stage.addresses("client"), "back1")
        for name, (number, port) in (FARMS | STICKY).items():
            topology = name.removeprefix("sticky_")
            farms[name] = farm(number, topology, "back", ports=[port], balancers="first", **common)
            farms[name] |= {"encapsulation": "vxlan"} if topology == "tunnel" else {}
            farms[name] |= {"persistence": {"pins": pins}} if name in STICKY else {}
        for name, number in WILDCARD.items():
            farms[f"wildcard_{name}"] = farms[name] | farm(number, name, ports=NAIVE_UDP_PORT, protocols="udp")
        farms["stateless_nat"] |= {"backend_port": 30000}
        for name, (number, port) in ONE_ARMED.items():
            pool = {"group": "near"} if name == "dsr" else {"backends": [stage.unmanaged(f"armed{n}") for n in (1, 2)]}
            farms[f"armed_{name}"] = farm(number, name, ports=port, balancers="second", **common, **pool)
        clusters = {"balancers": ["lb1", "lb2"], "first": ["lb1"], "second": ["lb2"]}
        stage.describe(clusters | {"back": sorted(BACKENDS), "near": ["near2"]}, farms)
        stage.run()
        yield stage


@pytest.fixture
def fresh_paths(stage):
    forget_path_mtus(stage, "client", "cramped", "lb1", *BACKENDS)


@both_families
@pytest.mark.parametrize("who", ["client", "armed1", "neighbour", "lb2"])
@pytest.mark.parametrize("name", ONE_ARMED)
def test_a_balancer_with_one_interface_serves_hosts_beside_it_and_itself(stage, name, who, family):
    client, pool = Client(stage[who]), {"near2"} if name == "dsr" else {"armed1", "armed2"}
    for protocol in ("tcp", "udp"):
        answers = client.ask_from(stage.new_ports(40), *service(name, family, ONE_ARMED), protocol)
        assert backends_of(answers) == pool
        assert who != "client" or {answer.client for answer in answers} == {stage["client"].address(family)}
        with client.connect(*service(name, family, ONE_ARMED), protocol) as flow:
            assert flow.ask(LARGE).echo == LARGE


@both_families
def test_a_balancer_with_one_interface_sends_no_redirect(stage, family):
    beside = stage["near2"].address(family)
    stage["armed1"].run(f"ip route replace {beside} via {stage['lb2'].address(family)}")
    assert backends_of(Client(stage["armed1"]).ask_from(range(7000, 7020), beside, 80, "udp")) == {"near2"}
    received = json.loads(stage["armed1"].run("nstat -jasz IcmpInRedirects Icmp6InRedirects").stdout)["kernel"]
    assert received == {"IcmpInRedirects": 0, "Icmp6InRedirects": 0}


@both_families
@pytest.mark.parametrize("name", WILDCARD)
def test_a_udp_server_on_the_wildcard_address_answers_from_the_vip(stage, name, family):
    assert backends_of(stage.ask(vip(WILDCARD[name], family), NAIVE_UDP_PORT, "udp", count=40)) == BACKENDS


@both_families
@pytest.mark.parametrize("who", ["client", "cramped"])
@each_farm
def test_a_stream_crosses_links_of_different_mtus(stage, fresh_paths, name, who, family):
    with Client(stage[who]).connect(*service(name, family)) as flow:
        assert flow.ask(LARGE * 50).echo == LARGE * 50


@both_families
@pytest.mark.parametrize(("who", "text"), [("client", "x" * 1440), ("cramped", "\1" * 195)], ids=["request", "reply"])
@each_farm
def test_a_datagram_that_may_not_be_split_teaches_its_sender_the_mtu(stage, fresh_paths, name, who, text, family):
    with Client(stage[who]).connect(*service(name, family), "udp") as flow:
        assert ask_until_answered(flow, text).echo == text


@pytest.mark.parametrize(("who", "text"), [("client", "x" * 1440), ("cramped", "\1" * 195)], ids=["request", "reply"])
@each_farm
def test_a_datagram_that_may_be_split_arrives_at_the_first_try(stage, fresh_paths, name, who, text):
    with ExitStack() as stack:
        for backend in BACKENDS:
            stage[backend].run("nft -f -", stdin=SPLITTABLE)
            stack.callback(stage[backend].run, "nft delete table ip lab")
        flow = stack.enter_context(Client(stage[who]).connect(*service(name, 4), "udp"))
        flow.socket.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, NEVER)
        assert flow.ask(text).echo == text


class TestWithMergedSegments:
    COUNTER = """
    table netdev lab {
      counter merged {}
      chain front { type filter hook ingress device eth0 priority -500; meta length > 1500 counter name merged; }
      chain back { type filter hook ingress device eth1 priority -500; meta length > 1500 counter name merged; }
    }
    """

    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def merging(stage):
        def switch(state):
            for leg in stage["lb1"].interfaces:
                # A veth merges only what its peer could not have sent merged.
                run([*stage.lab.controller.prefix, "ethtool", "--offload", leg.port, "tso", "off"])
                stage["lb1"].run(f"ethtool --offload {leg.name} gro {state}")

        stage["lb1"].run("nft -f -", stdin=TestWithMergedSegments.COUNTER)
        switch("on")
        yield
        switch("off")
        stage["lb1"].run("nft delete table netdev lab")

    @both_families
    @pytest.mark.parametrize("who", ["client", "cramped"])
    @each_farm
    def test_a_stream_crosses_links_of_different_mtus(self, stage, fresh_paths, name, who, family):
        with Client(stage[who]).connect(*service(name, family)) as flow:
            assert flow.ask(LARGE * 100).echo == LARGE * 100
        assert "packets 0 " not in stage["lb1"].run("nft reset counter netdev lab merged").stdout


@both_families
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
@pytest.mark.parametrize("port", [FARMS["dnat"][1], 443], ids=["a farm's port", "another port"])
def test_a_direct_connection_of_which_the_balancer_sees_only_the_replies_is_untouched(stage, port, protocol, family):
    backend = stage["back1"].address(family)
    stage["client"].run(f"ip route replace {backend} via {stage['bypass'].interfaces[1].addresses[family == 6].ip}")
    with stage.client.connect(backend, port, protocol) as flow:
        assert [flow.ask().backend for _ in range(3)] == ["back1"] * 3
    with pytest.raises(ConnectionRefusedError):
        stage.client.ask(backend, 7777)


@pytest.mark.parametrize("host", ["back1", "router"])
def test_a_neighbour_whose_mac_changes_unannounced_is_followed_within_seconds(stage, host):
    services = [service(name, family) for name in FARMS for family in (4, 6)]
    # What the balancer learnt before its first run keeps the kernel's slow timer, once, for up to 45 s.
    stage["lb1"].run("ip -4 neighbour flush all && ip -6 neighbour flush all")
    with ExitStack() as stack:
        flows = [hold_on_back1(stage, stack, *each, "udp") for each in services]
        # Its own questions for the balancer's addresses would give the new MAC away.
        leg = stage["lb1"].interfaces[host == "back1"]
        known = [*(str(address.ip) for address in leg.addresses), *(address for address, _ in services)]
        fixed = [f"neighbour replace {address} lladdr {leg.mac} dev eth0 nud permanent" for address in known]
        stage[host].namespace.ip([f"link set eth0 address 06{stage.mac(host)[2:]}", *fixed])
        for flow in flows:
            flow.socket.settimeout(0.05)

        def is_answered(flow):
            try:
                return bool(flow.ask())
            except TimeoutError:
                return False

        assert not is_answered(flows[-1])
        deadline = time.monotonic() + 15
        while flows := [flow for flow in flows if not is_answered(flow)]:
            assert time.monotonic() < deadline


def test_an_icmp_error_follows_its_flow_after_a_drain_with_and_without_persistence(stage):
    """It leaves back1 drained."""
    with ExitStack() as stack:
        held = {}
        for name in (*STATELESS, *STICKY):
            for family in (4, 6):
                held[name, family, "back1"] = hold_on_back1(stage, stack, *service(name, family))
            stage["lb1"].run(f"nftfarm drain {name} back1")
            for family in (4, 6):
                held[name, family, "back2"] = stack.enter_context(stage.client.connect(*service(name, family)))

        stack.enter_context(mtu(stage, 1280, ("router", "eth1")))
        for (name, family, backend), flow in held.items():
            forget_path_mtus(stage, backend)
            assert (flow.download(100_000), flow.ask().backend) == (100_000, backend), (name, family)


def test_the_doctor_finds_nothing_in_the_middle_of_those_handovers(stage):
    [status] = json.loads(stage["lb1"].run("nftfarm status dsr --json").stdout)["farms"]
    assert all(status["in_handover"].values())
    assert stage["lb1"].run("nftfarm doctor", check=False).stdout == "All is well.\n"
