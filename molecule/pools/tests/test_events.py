"""What each event does to connections and datagram flows, in every topology and family at once."""

import re

import pytest
from steering import SIDE_CHECK, WEB, broken, farms_of, kept_busy, on

from lab.process import wait_for

GRACE = 5
BOTH = {"protocols": ["tcp", "udp"], "udp_grace": GRACE, "check": SIDE_CHECK}


@pytest.fixture(scope="module")
def applied():
    with farms_of("web4", plain=BOTH, strict={"check": SIDE_CHECK, "on_down": "cut"}) as farms:
        farms.stage.run()
        yield farms


@pytest.fixture(autouse=True)
def _reset(farms):
    yield
    farms.reset()


def test_overlapping_changes_break_no_connection_though_it_is_silent_throughout(farms):
    services = farms.of("plain")
    flows = farms.hold(services, 30)
    for backend, change in [
        ("web1", {"weight": 5}),
        ("web2", {"state": "draining"}),
        ("web1", {"weight": 0}),
        ("web2", {"state": "enabled"}),
        ("web1", {"weight": 1}),
    ]:
        farms.set(backend, **change)
        flows += farms.hold(services, 10)

    assert broken(flows) == []
    assert farms.reached(services) == set(WEB)


def test_a_client_that_reuses_its_ports_never_reaches_a_backend_without_weight(farms):
    services, ports = farms.of("plain"), range(11000, 11020)
    flows = [farms.open(service, source_port=port) for service in services for port in ports]
    on("web1", flows)
    farms.set("web1", weight=0)
    assert broken(flows) == []  # which pins them
    farms.close_all()

    def repeated_syns():
        lines = farms.stage["client"].run("grep ^TcpExt /proc/net/netstat").stdout.splitlines()
        return dict(zip(*map(str.split, lines), strict=True))["TCPSynRetrans"]

    before = repeated_syns()
    reached = {farms.ask(service, source_port=port) for _ in range(3) for service in services for port in ports}
    assert reached == {"web2", "web3"}
    assert repeated_syns() == before


def test_datagram_flows_stay_on_a_drained_backend_for_the_grace_period_and_then_move(farms):
    own, others = on("web1", farms.hold(farms.of("plain"), 25, "udp"))
    farms.set("web1", state="draining")
    assert broken(own + others) == []

    wait_for(lambda: "web1" not in {held.answerer() for held in own}, "datagrams to move", GRACE + 30)
    assert {held.answerer() for held in own} == {"web2", "web3"}
    assert broken(others) == []
    assert farms.reached(farms.of("plain"), protocol="udp") == {"web2", "web3"}


def test_thousands_of_datagram_flows_leave_a_failed_backend_within_two_seconds(farms):
    flows, _ = on("web2", farms.hold(farms.of("plain", ["snat", "dnat"]), 1500, "udp"))
    with farms.failing("web2") as seconds:
        assert seconds < 2
        assert {held.answerer() for held in flows} == {"web1", "web3"}


def test_a_failed_check_moves_datagrams_and_cuts_connections_only_where_the_farm_says_so(farms):
    kept, _ = on("web2", plain := farms.hold(farms.of("plain"), 30))
    cut, spared = on("web2", farms.hold(farms.of("strict"), 30))
    moved, staying = on("web2", farms.hold(farms.of("plain"), 25, "udp"))

    with farms.failing("web2") as seconds:
        assert seconds < 2
        assert {held.answerer() for held in moved} == {"web1", "web3"}
        assert broken(plain + spared + staying) == []
        assert {held.answerer() for held in cut} == {"ConnectionResetError"}
        assert farms.reached(farms.services, 30) == {"web1", "web3"}
    assert broken(kept) == []


def test_disabling_cuts_the_entries_and_pins_of_one_backend_in_one_farm(farms):
    flows = farms.hold(farms.services, 25)
    farms.set("web3", state="draining")
    assert broken(flows) == []  # which pins them

    def known():
        """Source ports of the client."""
        entries = farms.lb.run("conntrack -L -f ipv4; nft list map netdev nftfarm pins/ip/tcp").stdout
        return {int(port) for port in re.findall(r"192\.0\.2\.10 (?:\. |dst=\S+ sport=)(\d+)", entries)}

    before = known()
    farms.lb.run(" && ".join({f"nftfarm disable {service.farm} web3" for service in farms.of("plain")}))
    cut, _ = on("web3", [held for held in flows if held.service.kind == "plain"])

    held_ports = {held.source[1] for held in flows}
    assert (before - known()) & held_ports == {held.source[1] for held in cut if held.service.family == 4}
    assert {held.answerer() for held in cut} == {"ConnectionResetError"}
    assert broken(set(flows) - set(cut)) == []


def test_a_crash_and_the_recovery_lose_only_the_connections_of_the_crashed_backend(farms):
    services = farms.of("plain")
    _, others = on("web1", farms.hold(services, 40))
    farms.echo("stop", "web1")
    assert broken(others[::2]) == []
    others += farms.hold(services, 30)

    farms.echo("start", "web1")
    assert broken(others) == []
    assert farms.reached(services) == set(WEB)


def test_datagrams_are_refused_once_the_pool_is_empty_and_flow_again_after(farms):
    flows = farms.hold(farms.of("plain"), 1, "udp")
    with farms.failing(*WEB) as seconds:
        assert seconds < 2
        assert [(held, now) for held in flows if (now := held.answerer()) != "ConnectionRefusedError"] == []
    assert {held.answerer() for held in flows} <= set(WEB)


def test_explain_follows_held_and_new_flows_through_a_handover(farms):
    own, _ = on("web1", farms.hold(farms.of("plain"), 25))
    farms.set("web1", state="draining")
    assert broken(own) == []
    for held in {held.service: held for held in own}.values():
        assert farms.explain(held.service, held.source)["backend"] == "web1"
        held.close()
        foretold = farms.explain(held.service, held.source)["backend"]
        assert foretold == farms.ask(held.service, source_port=held.source[1]) != "web1"


def test_a_dry_run_names_the_share_that_moves_when_the_pool_outgrows_its_table_and_no_connection_breaks(farms):
    services, ports = farms.of("plain"), range(10000, 10200)
    flows = farms.hold(services, 40)
    farms.set("web2", weight=2)
    flows += farms.hold(services, 20)
    before = {service: [farms.ask(service, source_port=port) for port in ports] for service in services}
    source = flows[0].source

    def buckets():
        reasons = farms.explain(farms.of(services[0].kind, ["dsr"])[0], source)["reasons"]
        return re.search(r"bucket \d+ of (\d+)", str(reasons))[1]

    assert broken(flows[::2]) == []  # which pins them
    farms.join("web4", lb_weight=6)
    # A new timeout brings new rules on the maps of pins, which must keep their content.
    farms.stage.inventory.farms["strict_dsr"]["idle_timeout"] = 600
    dry = farms.stage.run("--check", "--diff")
    assert (buckets(), farms.reached(services)) == ("256", set(WEB))
    farms.stage.run()

    assert buckets() == "512"
    assert broken(flows) == []
    for service in services:
        said = re.search(rf"farm {service.farm} \(IPv{service.family}\): ([\d.]+)% of new flows move", dry.output)
        after = [farms.ask(service, source_port=port) for port in ports]
        moved = sum(old != new for old, new in zip(before[service], after, strict=True)) / len(ports)
        assert float(said[1]) / 100 == pytest.approx(moved, abs=0.1)
        assert "web4" in after


def test_a_removed_backend_keeps_its_connections_and_loses_its_datagrams(farms):
    flows = farms.hold(farms.of("plain"), 30)
    on("web4", flows)
    moved, staying = on("web4", farms.hold(farms.of("plain"), 30, "udp"))
    farms.stage.inventory.host("web4")["lb_state"] = "absent"
    with kept_busy(staying):
        run = farms.stage.run()
    del farms.stage.inventory.groups["web"]["hosts"]["web4"]

    assert {held.answerer() for held in moved} <= set(WEB)
    assert broken(flows + staying) == []
    assert farms.reached(farms.of("plain")) == set(WEB)
    assert "web4 keeps 10.0.0.103 for" in run.prose


def test_a_dead_and_a_drained_backend_stay_out_through_a_run_a_restart_and_a_reboot(farms):
    services = farms.of("plain")
    farms.set("web1", state="draining")
    farms.echo("stop", "web2")
    doomed = farms.hold(farms.of("strict", ("snat", "dnat")), 2)

    farms.stage.define(**{service.farm: None for service in farms.of("strict")})
    farms.stage.run()
    assert farms.reached(services, 20) == {"web3"}
    assert not {held.source[1] for held in doomed} & farms.tracked_ports()
    farms.lb.run("systemctl restart nftfarm-agent")
    assert farms.reached(services, 20) == {"web3"}
    farms.stage.lab.reboot("lb1")
    assert farms.reached(services, 20) == {"web3"}

    farms.echo("start", "web2")
    assert farms.reached(services, 30) == {"web2", "web3"}
    assert all(row["inventory"] == {"state": "enabled"} for row in farms.rows("web1"))


def test_deleting_a_farm_cuts_its_connections_and_stops_its_datagrams(farms):
    services = farms.of("plain")
    flows = farms.hold(services, 1) + farms.hold(services, 1, "udp")
    last = farms.stage.inventory.farms["plain_snat"] | {"vips": ["10.0.0.200"]}
    farms.stage.define(last=last, **{service.farm: None for service in services})
    farms.stage.run()

    for held in flows:
        held.flow.socket.settimeout(0.1)
    assert {held.answerer() for held in flows}.isdisjoint(WEB)
    assert not {held.source[1] for held in flows} & farms.tracked_ports()
