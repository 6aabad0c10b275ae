"""least_conn, seen through connections that stay open."""

import json

from loading import BUSY, EVERY_TOPOLOGY, NEAR, Service, shares_of_new, wait_until, wait_until_counted

from lab.process import wait_for

DSR = Service("dsr")


def explained(balancer, service, source_port=20000):
    return json.loads(
        balancer.run(f"nftfarm explain --json 192.0.2.10:{source_port} {service.address}:{service.endpoint[1]}").stdout
    )


def test_new_connections_fill_up_the_backend_with_the_fewest(balancer, held):
    wait_until_counted(balancer, held, EVERY_TOPOLOGY)
    for service in EVERY_TOPOLOGY:
        held.open(service, 36)
        assert all(9 <= count <= 15 for count in held.counts(service)), (service, held.counts(service))
        held.hang_up(service, service.backends[0])
    wait_until_counted(balancer, held, EVERY_TOPOLOGY)
    reasons = explained(balancer, DSR)["reasons"]
    assert reasons[0].startswith("the scheduler is least_conn: near1 ")
    weight, reason = reasons[1].removeprefix("near1 has the effective weight ").split(": ")
    assert float(weight) > 1
    assert reason == f"it has 0 of {sum(held.counts(DSR))} open connections"

    for service in EVERY_TOPOLOGY:
        assert held.open(service, 6) == {service.backends[0]: 6}, service
    held.assert_unbroken()


def test_open_connections_follow_weights_and_a_drained_backend_keeps_its_own(balancer, held):
    try:
        for service in BUSY:
            balancer.run(f"nftfarm weight {service.farm} near1 3")
            wait_until(
                balancer, service, lambda first, *_: first["share"] == 0.6 and "0 of 0" in first["weight_reason"]
            )
            held.open(service, 50)
            assert 26 <= held.counts(service)[0] <= 34
            balancer.run(f"nftfarm drain {service.farm} near2")
            assert "near2" not in held.open(service, 30)
        held.assert_unbroken()
    finally:
        for service in BUSY:
            balancer.run(f"nftfarm weight {service.farm} near1 1; nftfarm enable {service.farm} near2")


def test_persistence_comes_before_load(balancer, held):
    assert len(held.open(Service("sticky"), 20)) == 1


def test_the_datagrams_of_a_steered_farm_are_hashed(balancer, client):
    for service in BUSY:
        first, again = (
            [answer.backend for answer in client.ask_from(range(21000, 21060), *service.endpoint, "udp")]
            for _ in range(2)
        )
        assert first == again
        assert set(first) == set(NEAR)


def test_without_the_agent_connections_stay_and_the_hash_places_new_ones(balancer, held, client):
    for service in BUSY:
        held.open(service, 30)
        held.hang_up(service, "near1")
    wait_until_counted(balancer, held, BUSY)
    balancer.run("systemctl stop nftfarm-agent")
    try:
        for service in BUSY:
            ports = range(22000, 22003)
            hashed = [explained(balancer, service, port)["backend"] for port in ports]
            wait_for(
                lambda: hashed == [answer.backend for answer in client.ask_from(ports, *service.endpoint)],  # noqa: B023
                "the last plan to lapse",
            )
            assert shares_of_new(client, service, 60).keys() == set(NEAR)
        held.assert_unbroken()
    finally:
        balancer.run("systemctl start nftfarm-agent")
    wait_until_counted(balancer, held, BUSY)
