"""Every inventory of examples/, applied as it stands, keeps the promises of its comments."""

import socket
import ssl
import struct
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from servers import Servers, dns, dns_over_tcp, imap, session, smtp

from lab import Description, Lab
from lab.client import Client
from lab.description import family_of
from lab.process import wait_for
from lab.site import CHECKOUT, Site

EXAMPLES = sorted(path.parent for path in CHECKOUT.glob("examples/*/hosts.yml"))
NODES = {"node1", "node2", "node3"}
COLLECTORS = ("collector1", "collector2")
PORTS = range(20000, 20040)


@pytest.fixture(scope="module")
def lab():
    with Lab.temporary("examples", Description.load(Path(__file__).with_name("lab.yml"))) as lab:
        yield lab


@pytest.fixture(scope="module", autouse=True)
def servers(lab, tmp_path_factory):
    with Servers(lab, tmp_path_factory.mktemp("servers")) as servers:
        for host in ("dns1", "dns2"):
            for family in (4, 6):
                servers.datagrams(host, 53, dns, family=family)
                servers.streams(host, 53, dns_over_tcp, family=family)
        for host in NODES:
            servers.streams(host, 6443, servers.http, tls=True)
            servers.paths[host].add("/readyz")
        for host in ("mail1", "mail2"):
            servers.streams(host, 25, smtp)
            servers.streams(host, 587, smtp)
            servers.streams(host, 993, imap, tls=True)
        for host in ("db1", "db2"):
            servers.streams(host, 5432, session)
            servers.streams(host, 8008, servers.http)
            servers.paths[host].add("/health")
        servers.paths["db1"].add("/primary")
        for host in COLLECTORS:
            servers.datagrams(host, 5514, servers.log)
            servers.streams(host, 5514, session)
        Site(lab, EXAMPLES[0]).run(*(f"--inventory={example}" for example in EXAMPLES[1:]))
        yield servers


@contextmanager
def stream_to(node, address, port, *, tls=False, source_port=0):
    with Client(node, timeout=10).connect(address, port, source_port=source_port) as flow:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        with context.wrap_socket(flow.socket) if tls else flow.socket as sock, sock.makefile("rwb", 0) as stream:
            yield stream


def replies(node, address, port, request=b"", *, line=0, tls=False, ports=PORTS):
    """One line of the answer on each of several connections."""
    found = set()
    for source_port in ports:
        with stream_to(node, address, port, tls=tls, source_port=source_port) as stream:
            stream.write(request)
            found.add([stream.readline() for _ in range(line + 1)][-1].decode().strip())
    return found


def until(ask, expected):
    """On a busy machine a backend may miss its first check, so this allows for the next ones."""
    found = None

    def holds():
        nonlocal found
        with suppress(OSError):
            found = ask()
        return found == expected

    try:
        wait_for(holds, f"{expected}")
    finally:
        assert found == expected


def test_every_example_has_a_test():
    tested = {name.split("_")[1] for name in globals() if name.startswith("test_")}
    assert {example.name for example in EXAMPLES} == tested - {"every"}


@pytest.mark.parametrize("port", [80, 443])
def test_web_servers_share_by_weight_and_see_the_client_and_the_vip(lab, port):
    client = Client(lab["client"])
    until(lambda: {a.backend for a in client.ask_from(PORTS, "10.0.0.100", port)}, {"web1", "web2", "web3"})
    answers = client.ask_from(range(21000, 21300), "10.0.0.100", port)
    assert 150 <= Counter(answer.backend for answer in answers)["web2"] <= 210
    assert {(answer.client, answer.address) for answer in answers} == {("192.0.2.10", "10.0.0.100")}


@pytest.mark.parametrize("protocol", ["udp", "tcp"])
@pytest.mark.parametrize("vip", ["10.0.0.53", "fd00::53"])
def test_dns_queries_are_answered_from_the_vip_by_servers_that_see_who_asks(lab, vip, protocol):
    query = struct.pack("!6H", 7, 0, 1, 0, 0, 0) + b"\3www\7example\3org\0" + struct.pack("!HH", 16, 1)

    def ask(source_port):
        with Client(lab["client"]).connect(vip, 53, protocol, source_port=source_port) as flow:
            flow.socket.send(query if protocol == "udp" else len(query).to_bytes(2) + query)
            reply = flow.socket.recv(512)
        return reply[reply.rindex(b"dns") :].decode()

    client = lab["client"].address(family_of(vip))
    until(lambda: set(map(ask, PORTS)), {f"dns1 {client}", f"dns2 {client}"})


def test_kubernetes_nodes_reach_their_own_api_and_an_unready_one_leaves(lab, servers):
    def reached(host):
        return replies(lab[host], "10.0.0.120", 6443, b"GET /readyz HTTP/1.0\r\n\r\n", line=2, tls=True)

    until(lambda: reached("client"), NODES)
    until(lambda: reached("node1"), NODES)
    servers.paths["node2"].clear()
    until(lambda: reached("client"), NODES - {"node2"})


def test_mail_servers_see_the_sender_and_a_reader_stays_with_one(lab):
    for port in (25, 587):
        until(lambda p=port: replies(lab["client"], "10.0.0.125", p), {"220 mail1 192.0.2.10", "220 mail2 192.0.2.10"})
    one_server = ({"* OK mail1 192.0.2.10"}, {"* OK mail2 192.0.2.10"})
    until(lambda: replies(lab["client"], "10.0.0.125", 993, tls=True) in one_server, True)


def test_database_writes_follow_the_primary_and_reads_fall_back_on_the_standby(lab, servers):
    def reached(port):
        return replies(lab["client"], "10.0.0.130", port, b"\n", ports=PORTS[:10])

    until(lambda: (reached(5432), reached(5433)), ({"db1"}, {"db2"}))
    with pytest.raises(TimeoutError):
        Client(lab["node1"], timeout=0.5).ask("10.0.0.130", 5432)
    with stream_to(lab["client"], "10.0.0.130", 5432) as old:
        old.write(b"\n")
        assert old.readline() == b"db1\n"
        servers.paths.update(db1={"/health"}, db2={"/health", "/primary"})
        until(lambda: reached(5432), {"db2"})

        def is_cut():
            with suppress(ConnectionError):
                old.write(b"\n")
                return not old.readline()
            return True

        until(is_cut, True)
    servers.paths["db2"] = set()
    until(lambda: reached(5433), {"db1"})


def test_syslog_lines_of_one_sender_are_spread_evenly_and_keep_its_address(lab, servers):
    with lab["client"].namespace.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:

        def logged(text):
            return [servers.logged[host].count(("192.0.2.10", text)) for host in COLLECTORS]

        def send(text):
            sock.sendto(text.encode(), ("10.0.0.140", 514))

        wait_for(lambda: send("<14>first") or all(logged("<14>first")), "both collectors to be in the pool")
        for _ in range(100):
            send("<14>counted")
        wait_for(lambda: sum(logged("<14>counted")) == 100, "every line to arrive")
    assert min(logged("<14>counted")) >= 45
