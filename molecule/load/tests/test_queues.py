"""Servers with few workers. They sleep for far longer than a busy machine delays them, and only shares are judged."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from loading import NEAR, Service, shares, shares_of_new, wait_until

from lab.workers import crowd, serving

PORT, CHECK_PORT = 30200, 30201


@pytest.fixture
def servers(lab):
    with ExitStack() as stack:
        yield [stack.enter_context(serving(lab[name], PORT, workers=4)) for name in NEAR]


def shares_under_load(lab, service, clients, seconds):
    """Of the requests after the first second."""
    requests = crowd(lab["client"], (service.address, PORT), clients, seconds, lambda: 60)
    return shares(request.backend for request in requests if request.began > requests[0].began + 1)


@pytest.mark.parametrize("farm", ["busy_dsr", "busy_snat"])
def test_equal_backends_stay_equal_and_one_that_slows_down_is_spared(lab, balancer, servers, farm):
    equal = shares_under_load(lab, Service(farm), clients=24, seconds=3)
    assert all(0.25 < equal[name] < 0.42 for name in NEAR), equal

    servers[0].slowness = 8
    uneven = shares_under_load(lab, Service(farm), clients=24, seconds=3)
    assert 0 < uneven["near1"] < 0.2, uneven


def test_least_time_measures_a_slow_backend_and_spares_it(lab, balancer, servers):
    servers[0].slowness = 8
    with ThreadPoolExecutor() as background:
        measured = background.submit(shares_under_load, lab, Service("timed"), clients=6, seconds=4)
        wait_until(balancer, Service("timed"), lambda slow, *_: "it is 0." in slow["weight_reason"])
    assert measured.result()["near1"] < 0.15


def test_a_backend_that_passes_its_check_but_refuses_clients_is_no_magnet(lab, balancer, client):
    def is_refused():
        try:
            held.enter_context(client.connect(Service("busy_snat").address, PORT))
        except ConnectionRefusedError:
            return True
        return False

    refusals = 0
    with ExitStack() as held:
        for name in NEAR[1:]:
            with lab[name].namespace.entered():
                held.enter_context(socket.create_server(("", PORT)))
        for _ in range(45):
            refusals += is_refused()
            time.sleep(0.02)
    assert refusals < 27


def test_least_time_can_go_by_how_long_checks_take(lab, balancer, client):
    service = Service("probed")
    with ExitStack() as stack:
        slow, *_ = [stack.enter_context(serving(lab[name], CHECK_PORT, workers=4)) for name in NEAR]
        slow.slowness = 10

        def is_spared(first, *others):
            is_steered = all("open connections" in each["weight_reason"] for each in (first, *others))
            return is_steered and "its check takes" in first["weight_reason"] and first["share"] < 0.12

        wait_until(balancer, service, is_spared)
        assert shares_of_new(client, service)["near1"] < 0.22
