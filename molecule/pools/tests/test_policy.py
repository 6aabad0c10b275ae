"""Who serves, and which clients stay where, in every topology and family at once."""

import pytest
from steering import SIDE_CHECK, WEB, broken, client_address, farms_of

CLIENTS = range(64, 96)
FIXED = 120
CHECKED = {"check": SIDE_CHECK}
# A hash of the client would keep it in place without any persistence.
SCATTERED = CHECKED | {"hash_on": ["src_addr", "src_port"]}
PINS = {client_address(FIXED, 4): "web2", f"{client_address(FIXED, 6)}/125": "web2"}
KINDS = {
    "tiers": CHECKED | {"fallback": "web4"},
    "half": CHECKED | {"min_healthy": "50%"},
    "silent": CHECKED | {"when_empty": "drop"},
    "sticky": SCATTERED | {"protocols": ["tcp", "udp"], "persistence": {"pins": PINS}},
    "prefix": SCATTERED | {"persistence": {"prefix": 29, "prefix6": 125}},
    "port": SCATTERED | {"persistence": {"by": ["src_addr", "dst_port"]}},
}


@pytest.fixture(scope="module")
def applied():
    with farms_of("web4", **KINDS) as farms:
        farms.join("web4")
        inventory = farms.stage.inventory
        del inventory.groups["web"]["hosts"]["web4"]
        inventory.host("web3")["lb_priority"] = {service.farm: 2 for service in farms.of("tiers")} | {"default": 1}
        for service in farms.of("sticky") + farms.of("port"):
            inventory.farms[service.farm]["ports"] = [service.port, second_port(service)]
        farms.stage.run()
        yield farms


def second_port(service):
    return {"stateless_nat": 30050 if service.kind == "sticky" else 30100, "l3dr": 30001}.get(service.topology, 443)


def places(farms, kind, clients=CLIENTS):
    return {(service, client): farms.ask(service, client=client) for service in farms.of(kind) for client in clients}


def test_standbys_and_then_the_fallback_serve_only_while_those_before_them_cannot(farms):
    services = farms.of("tiers")
    assert farms.reached(services, 30) == {"web1", "web2"}
    with farms.failing("web1"):
        assert farms.reached(services, 10) == {"web2"}
        with farms.failing("web2"):
            flows = farms.hold(services, 10)
            assert {held.backend for held in flows} == {"web3"}
            with farms.failing("web3"):
                flows += farms.hold(services, 10)
                assert farms.reached(services, 10) == {"web4"}
    assert farms.reached(services, 30) == {"web1", "web2"}
    assert broken(flows) == []


def test_a_check_that_breaks_everywhere_leaves_half_in_and_never_a_drained_one(farms):
    services = farms.of("half")
    with farms.failing(*WEB):
        assert farms.reached(services, 30) == {"web1", "web2"}
        assert all(row["kept_by_min_healthy"] and row["health"] == "down" for row in farms.rows("web1", "half"))
        assert "refused; kept by min_healthy" in farms.lb.run("nftfarm status half_dsr").stdout

        farms.order({"backend": "web1", "state": "draining"}, {"backend": "web2", "state": "draining"})
        assert farms.reached(services, 10) == {"web3"}
        farms.set("web3", state="draining")
        for service in services:
            with pytest.raises(ConnectionRefusedError):
                farms.ask(service)
    farms.reset()


def test_a_client_stays_on_one_backend_across_ports_and_protocols(farms):
    first = places(farms, "sticky")
    for service in farms.of("sticky"):
        assert {first[service, client] for client in CLIENTS} == set(WEB)
    for (service, client), backend in reversed(first.items()):
        assert farms.ask(service._replace(port=second_port(service)), client=client) == backend
        assert farms.ask(service, "udp", client=client) == backend


def test_clients_of_one_prefix_share_a_backend(farms):
    found = places(farms, "prefix", range(64, 128))
    for service in farms.of("prefix"):
        groups = [{found[service, client] for client in range(first, first + 8)} for first in range(64, 128, 8)]
        assert [len(group) for group in groups] == [1] * 8
        assert len(set.union(*groups)) > 1


def test_persistence_can_go_by_other_fields(farms):
    for service in farms.of("port"):
        ports = (service, service._replace(port=second_port(service)))
        first, again = ([[farms.ask(port, client=client) for port in ports] for client in CLIENTS] for _ in range(2))
        assert first == again
        assert any(one != other for one, other in first)


def test_a_fixed_pin_holds_while_its_backend_serves(farms):
    assert set(places(farms, "sticky", [FIXED] * 3).values()) == {"web2"}
    with farms.failing("web2"):
        assert "web2" not in places(farms, "sticky", [FIXED]).values()
    assert set(places(farms, "sticky", [FIXED]).values()) == {"web2"}


def test_explain_knows_where_persistence_holds_a_client(farms):
    for service in farms.services:
        if "persistence" in KINDS[service.kind] and service.topology in ("snat", "dsr"):
            for client in (70, FIXED) if service.kind == "sticky" else (70,):
                held = farms.open(service, client=client)
                held.close()
                assert farms.explain(service, held.source)["backend"] == held.backend, service


def test_a_drain_moves_its_sticky_clients_but_not_their_connections_nor_other_clients(farms):
    flows = {(service, client): farms.open(service, client=client) for service, client in places(farms, "sticky")}
    farms.set("web1", state="draining")
    during = places(farms, "sticky")
    assert "web1" not in during.values()
    assert all(during[key] == held.backend for key, held in flows.items() if held.backend != "web1")
    assert broken(flows.values()) == []

    farms.set("web1", state="enabled")
    assert broken(flows.values()) == []
    assert places(farms, "sticky") == during


def test_persistence_outlives_a_run_that_changes_the_pool(farms):
    before = places(farms, "sticky") | places(farms, "prefix")
    flows = [farms.open(service, client=client) for service, client in before]
    farms.stage.inventory.host("web1")["lb_weight"] = 9  # which takes a larger table
    farms.stage.inventory.host("lb1")["lb_max_pins"] = 50000  # which makes the maps of pins and clients anew
    farms.stage.run()

    assert broken(flows) == []
    assert {(service, client): farms.ask(service, client=client) for service, client in reversed(before)} == before


def test_an_empty_pool_refuses_or_drops_and_sticky_clients_recover_unaided(farms):
    places(farms, "sticky")
    farms.echo("stop", *WEB)
    for service in farms.of("sticky"):
        with pytest.raises(ConnectionRefusedError):
            farms.ask(service, client=CLIENTS[0])
    for service in farms.of("silent"):
        with pytest.raises(TimeoutError):
            farms.open(service, patience=0.2)

    farms.echo("start", "web3")
    assert set(places(farms, "sticky", [*CLIENTS, FIXED]).values()) == {"web3"}
