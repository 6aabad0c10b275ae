"""SCTP between kernel sockets, which check every tag and checksum that a balancer could spoil."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from kernel_cases import CASES, each_case, each_of

PROGRAM = Path(__file__).with_name("associations.py").read_text()
SOURCE_PORTS = range(24000, 24004)
SHARED = [(farm, family) for farm, family in CASES if "web2" in farm.backends]
# Its raw sockets answer an INIT as well, always with this tag.
MUTE_ECHO_SERVER = """
table inet lab {
  chain output { type filter hook output priority -400; sctp chunk init-ack init-tag 1 drop; }
}
"""
# One process for many commands, since an emulated Python takes seconds to start.
COMMANDS = """
import runpy, sys
program = sys.argv[1]
for line in sys.stdin:
    sys.argv[1:] = line.split()
    try:
        runpy.run_path(program, run_name="__main__")
    except SystemExit as end:
        assert not end.code, line
"""


@contextmanager
def running(node, *arguments):
    command = [*node.prefix, "python3", "-c", PROGRAM, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        yield process


def for_each_farm(lab, *orders):
    names = sorted({farm.name for farm, _ in SHARED})
    lines = [order.format(farm=name) for name in names for order in orders]
    lab["lb1"].run(f"python3 -c '{COMMANDS}' $(which nftfarm)", stdin="\n".join(lines))


@pytest.fixture(scope="module")
def say(lab):
    """Sends a text from the caller, on the association with this source port. Only web1 has SCTP sockets."""
    places = [
        f"{farm.vips[family] if farm.topology in ('dsr', 'tunnel') else lab['web1'].address(family)},{farm.ports[0]}"
        for farm, family in CASES
    ]
    lab["web1"].run("nft -f -", stdin=MUTE_ECHO_SERVER)
    for_each_farm(lab, "drain {farm} web2")
    with running(lab["web1"], "serve", "web1", *places) as server, running(lab["caller"], "call") as caller:
        assert server.stdout.readline() == "listening\n"

        def say(farm, family, source_port, text):
            # A kernel socket cannot share its port with another.
            source = [lab["caller"].address(family), source_port + 10 * CASES.index((farm, family))]
            print(json.dumps([*source, farm.vips[family], farm.ports[0], text]), file=caller.stdin)
            return caller.stdout.readline().strip()

        yield say
    lab["web1"].run("nft delete table inet lab")


@pytest.fixture(scope="module")
def moved(lab, say):
    """Associations stand on web1, and then every bucket goes to web2."""
    for farm, family in SHARED:
        assert {say(farm, family, port, "before") for port in SOURCE_PORTS} == {"web1 before"}
    for_each_farm(lab, "enable {farm} web2", "drain {farm} web1")
    yield
    for_each_farm(lab, "enable {farm} web1")


@each_case
def test_an_association_carries_many_packets_both_ways(say, farm, family):
    text = "0123456789" * 3000
    assert say(farm, family, SOURCE_PORTS[0], text) == f"web1 {text}"


@each_of(SHARED)
def test_associations_keep_their_backend_when_new_ones_go_elsewhere(client, say, moved, farm, family):
    newcomers = client.ask_from(range(25000, 25010), farm.vips[family], farm.ports[0], "sctp")

    assert {answer.backend for answer in newcomers} == {"web2"}
    assert {say(farm, family, port, "after") for port in SOURCE_PORTS} == {"web1 after"}
