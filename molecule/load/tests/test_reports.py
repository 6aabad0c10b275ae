"""Weights that backends report, and slow starts."""

import json
import socket
import threading
from contextlib import contextmanager, suppress

import pytest
from loading import Service, shares_of_new, wait_until, wait_until_counted

from lab.process import wait_for

REPORTING, SCRIPTED, RAMPED = Service("reporting"), Service("scripted"), Service("ramped")


@contextmanager
def agent_on(node):
    """Answers each connection with the last line in the list."""
    lines = ["100% up ready"]
    with node.namespace.entered():
        listener = socket.create_server(("", 30202))

    def answer():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection, suppress(ConnectionError):
                    connection.sendall(f"{lines[-1]}\n".encode())

    thread = threading.Thread(target=answer, daemon=True)
    with listener:
        thread.start()
        try:
            yield lines
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


def test_a_backend_s_agent_sets_its_weight_and_state_on_both_balancers(lab, pair, client, held):
    balancer, other = pair
    wait_until(balancer, REPORTING, lambda *backends: all(backend["serves"] for backend in backends))
    held.open(REPORTING, 30)
    with agent_on(lab["near1"]) as lines:
        lines.append("25%")
        for node in pair:
            wait_until(node, REPORTING, lambda first, *_: first["share"] == pytest.approx(1 / 9, abs=0.01))
            first, *_ = wait_until(node, REPORTING, lambda first, *_: first["weight_reason"])
            assert (first["weight"], first["effective_weight"], first["weight_reason"]) == (1, 0.25, "it reports 25%")
        assert "0.25/1" in other.run("nftfarm status reporting").stdout
        assert shares_of_new(client, REPORTING)["near1"] == pytest.approx(1 / 9, abs=0.06)

        lines.append("DRAIN")
        wait_until(
            balancer, REPORTING, lambda first, *_: first["weight_reason"] == "it reports drain" and not first["serves"]
        )
        assert "near1" not in shares_of_new(client, REPORTING, 60)

        lines.append("ready down#disk full")
        wait_until(balancer, REPORTING, lambda first, *_: first["reason"] == "it reports down (disk full)")
        assert "near1" not in shares_of_new(client, REPORTING, 60)

        lines.append("up, 100%")
        wait_until(balancer, REPORTING, lambda first, *_: first["share"] > 0.3)
    held.assert_unbroken()


def test_a_backend_that_was_down_by_its_own_word_still_has_its_idle_connections_counted(lab, balancer, held):
    service = Service("counted")
    with agent_on(lab["near1"]) as lines:
        wait_until(balancer, service, lambda *backends: all(backend["serves"] for backend in backends))
        assert held.open(service, 15)["near1"]
        lines.append("down")
        wait_until(balancer, service, lambda first, second, _: not first["serves"] and second["weight_reason"])
        lines.append("up")
        wait_until(balancer, service, lambda first, *_: first["serves"])
        wait_until_counted(balancer, held, [service])


def test_a_script_s_output_sets_the_weight(balancer, client):
    balancer.run("echo 200% > /run/near2.says")
    try:
        wait_until(balancer, SCRIPTED, lambda *backends: [round(b["share"], 2) for b in backends] == [0.25, 0.5, 0.25])
        assert shares_of_new(client, SCRIPTED, 100)["near2"] == pytest.approx(0.5, abs=0.04)
        reasons = balancer.run(f"nftfarm explain 192.0.2.10 {SCRIPTED.address}:8080").stdout
        assert "near2 has the effective weight 2: it reports 200%" in reasons
    finally:
        balancer.run("echo 100% > /run/near2.says")


def tuned_backends(balancer):
    return json.loads(balancer.run("cat /run/nftfarm/health.json").stdout)["tunings"]["ramped/ip"]


def test_a_backend_that_comes_back_ramps_up_and_breaks_no_connection(balancer, client, held):
    wait_until(balancer, RAMPED, lambda *backends: all(b["effective_weight"] == 1 for b in backends))
    balancer.run("nftfarm drain ramped near1")
    wait_for(lambda: len(tuned_backends(balancer)) == 2, "the agent to notice the drain")
    balancer.run("nftfarm enable ramped near1")
    steps = []

    def has_arrived(first, *_):
        steps.append(first["effective_weight"])
        held.open(RAMPED, 3)
        return first["effective_weight"] == 1

    early = shares_of_new(client, RAMPED, 100)["near1"]
    wait_until(balancer, RAMPED, has_arrived)
    assert steps == sorted(steps)
    assert any(0.1 < step < 1 for step in steps)
    assert early < shares_of_new(client, RAMPED, 100)["near1"]
    held.assert_unbroken()
