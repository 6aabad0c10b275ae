"""The scenario's farms by what they show, and traffic from the client's many addresses."""

import itertools
import json
import re
import select
import socket
import struct
from contextlib import contextmanager
from typing import NamedTuple

import pytest
import yaml

from farms import INVENTORY
from lab.client import Flow


class Farm(NamedTuple):
    name: str
    topology: str
    vips: dict[int, str]  # by IP version
    port: int  # its first
    settings: dict

    @classmethod
    def of(cls, variable, settings):
        ports = settings["ports"]
        vips = dict(zip((4, 6), settings["vips"], strict=True))
        port = ports[0] if isinstance(ports, list) else ports
        return cls(variable.removeprefix("lb_farm_"), settings["topology"], vips, port, settings)


_VARIABLES = yaml.safe_load((INVENTORY / "host_vars/lb1.yml").read_text())
FARMS = {farm.name: farm for farm in itertools.starmap(Farm.of, _VARIABLES.items())}
PATIENCE = 5
# How long an answer is awaited that must not come.
SILENCE = 0.3
# Those above 127 are on no allow list.
_SPARE = {family: itertools.cycle(range(70, 128)) for family in (4, 6)}


def source(family, number):
    return f"192.0.2.{number}" if family == 4 else f"2001:db8::{number}"


def newcomer(family):
    """An allowed address that has been quiet for long."""
    return source(family, next(_SPARE[family]))


def farms(*kinds):
    return [farm for farm in FARMS.values() if farm.name.partition("_")[0] in kinds]


def services(*kinds):
    return [(farm, family) for farm in farms(*kinds) for family in (4, 6)]


def each(*kinds, topologies=None):
    chosen = [case for case in services(*kinds) if not topologies or case[0].topology in topologies]
    return pytest.mark.parametrize(("farm", "family"), chosen, ids=[f"{f.name}-ipv{v}" for f, v in chosen])


def bound(node, address, protocol="tcp", port=0):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    sock = node.namespace.socket(family, socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM)
    sock.settimeout(PATIENCE)
    sock.bind((address, port))
    return sock


@contextmanager
def flow_from(node, address, farm, protocol="tcp", *, source_port=0, port=None):
    """It ends with a FIN, or from a given port with a reset, which frees that port at once."""
    with bound(node, address, protocol, source_port) as sock:
        if source_port and protocol == "tcp":
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        sock.connect((farm.vips[6 if ":" in address else 4], port or farm.port))
        yield Flow(sock, source_port, port)


def ask(node, address, farm, protocol="tcp", **ports):
    with flow_from(node, address, farm, protocol, **ports) as flow:
        return flow.ask()


def knock(node, address, farm, protocol="tcp"):
    """A socket that has sent its first packet and has not waited."""
    sock = bound(node, address, protocol)
    sock.setblocking(False)
    sock.connect_ex((farm.vips[6 if ":" in address else 4], farm.port))
    if protocol == "udp":
        sock.send(b"hello")
    return sock


def heard(sock):
    """Whether anything has come back to a knock, a refusal included."""
    poll = select.poll()
    poll.register(sock, select.POLLOUT if sock.type == socket.SOCK_STREAM else select.POLLIN)
    return bool(poll.poll(0))


def send_segments(node, address, farm, flags, source_ports):
    """Bare TCP segments that belong to no connection."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    vip = farm.vips[6 if ":" in address else 4]
    ends = socket.inet_pton(family, address) + socket.inet_pton(family, vip)
    with node.namespace.socket(family, socket.SOCK_RAW, socket.IPPROTO_TCP) as sock:
        sock.bind((address, 0))
        for port in source_ports:
            header = struct.pack("!HHIIBBH", port, farm.port, 1000, 2000, 5 << 4, flags, 8192)
            checksum = -int.from_bytes(ends + struct.pack("!HH", 6, 20) + header, "big") % 0xFFFF
            sock.sendto(header + struct.pack("!HH", checksum, 0), (vip, 0))


def metric(lab, name):
    """Its samples, by the values of their labels."""
    lines = re.findall(rf"^nftfarm_{name}(\{{.*\}})? (\S+)$", lab["lb1"].run("nftfarm metrics").stdout, re.MULTILINE)
    return {tuple(re.findall(r'="(.*?)"', labels)): float(value) for labels, value in lines}


def explain(lab, client, farm):
    vip = farm.vips[4 if "." in client else 6]
    service = f"[{vip}]" if ":" in vip else vip
    return json.loads(lab["lb1"].run(f"nftfarm explain --json '{client}' '{service}:{farm.port}'").stdout)


@contextmanager
def watching(node, family, body):
    """A table of the test's own. Gives a function that reads one of its sets, with the packets of each element."""

    def read(name):
        listed = json.loads(node.run(f"nft --json list set {family} watch {name}").stdout)["nftables"][-1]["set"]
        items = (item["elem"] for item in listed.get("elem", []))
        return {tuple(item["val"]["concat"]): item["counter"]["packets"] for item in items}

    node.run("nft -f -", stdin=f"table {family} watch {{\n{body}\n}}\n")
    try:
        yield read
    finally:
        node.run(f"nft delete table {family} watch")
