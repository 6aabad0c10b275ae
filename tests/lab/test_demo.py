import os
import re
import signal
import subprocess

import pytest
from leftovers import traces_of

from lab.process import run
from lab.site import CHECKOUT


def machine_network():
    """The machine's own network settings, without the parts that change by themselves."""
    commands = ["ip -brief link", "ip -brief address", "ip -4 route", "nft --stateless --terse list ruleset"]
    state = {command: run(command.split()).stdout for command in commands}
    sysctls = run(["sysctl", "--all", "--pattern", r"^net\.(bridge|core|ipv4|ipv6)\."]).stdout
    return state | dict(line.split(" =", 1) for line in sysctls.splitlines())


@pytest.fixture
def demo():
    """The running demo. Afterwards the machine's network must be as it was."""
    before = machine_network()
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([CHECKOUT / "demo"], stdin=subprocess.DEVNULL, start_new_session=True, **output) as process:
        yield process
        process.terminate()
    # A kernel module that the lab loads may add sysctls.
    after = machine_network()
    assert {key: after.get(key) for key in before} == before


def lab_name(output):
    return re.search(r"Lab (demo-\w+)", output)[1]


def test_the_demo_shows_who_answered_survives_a_crash_and_a_drain_and_cleans_up(demo):
    output, _ = demo.communicate(timeout=600)

    assert demo.returncode == 0, output
    answered = {name: int(count) for name, count in re.findall(r"(web\d) .* answered +(\d+)", output)}
    assert sum(answered.values()) == 200
    assert 0 < 2 * answered["web1"] < answered["web2"]
    assert "saw the client as 192.0.2.10." in output
    rows = re.findall(r"(killed|drained|serving) +(\d+) of +(\d+) streams alive +(\d+) new", output)
    assert {fate: (int(alive) / int(held), int(new)) for fate, alive, held, new in rows} == {
        "killed": (0, 0),
        "drained": (1, 0),
        "serving": (1, 60),
    }
    assert re.search(r"web3 .*down.*connection refused", output)
    assert traces_of(lab_name(output)) == []


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)], ids=["ctrl-c", "kill"]
)
def test_a_demo_that_is_interrupted_in_the_playbook_cleans_up(demo, send, number):
    output = ""
    for line in demo.stdout:
        output += line
        if line.startswith("TASK"):
            break
    assert traces_of(lab_name(output))

    send(demo.pid, number)

    assert demo.wait(timeout=60) == 130
    assert traces_of(lab_name(output)) == []
