"""Balancers listen only to each other, and say so when they cannot."""

import json
import socket
import ssl
import time
from contextlib import contextmanager, suppress

import pytest
from clustering import COPYING_SECONDS, Traffic, backend_of, holders, problems, settled
from clusters import OF_THE_TRIO, PAIR, SERVICES, TRIO, VIP

from lab.process import wait_for

AGENT_PORT = 9714


@contextmanager
def running(node, command, configuration):
    node.run("cat > /run/stranger.conf", stdin=configuration)
    node.run(f"systemd-run --collect --unit=stranger {command}")
    try:
        yield
    finally:
        node.run("systemctl stop stranger")


def as_a_stranger(node, stranger, family):
    """The balancer's own VRRP instance, with its router id, at a higher priority and without its VIPs."""
    text = node.run("sed -n '/^vrrp_instance/,/virtual_ipaddress_excluded/p' /etc/nftfarm/keepalived.conf").stdout
    dropped = ("priority", "nopreempt", "_excluded")
    lines = [line for line in text.splitlines() if not any(word in line for word in dropped)]
    text = "\n".join(lines).replace("track_file {\n    unfit\n  }", "priority 250")
    text = text.replace(f"src_ip {node.address(family)}", f"src_ip {stranger.address(family)}")
    text = text.replace("unicast_peer {", f"unicast_peer {{\n{node.address(family)}")
    return text.replace("vrrp_instance nftfarm", f"vrrp_instance foreign{family}") + "\n}\n"


def test_a_foreign_cluster_with_the_same_router_id_takes_nothing(lab, pair):
    stranger = lab["near1"]
    instances = as_a_stranger(pair[0], stranger, 4) + as_a_stranger(lab["lb3"], stranger, 6)
    command = "keepalived --dont-fork --vrrp --use-file=/run/stranger.conf"
    with (
        Traffic(lab["client"], [SERVICES[0], OF_THE_TRIO]),
        running(stranger, command, "global_defs {\nvrrp_version 3\n}\n" + instances),
    ):
        for node, source in ((pair[0], stranger.address(4)), (lab["lb3"], stranger.address(6))):
            node.run(f"timeout 30 tcpdump -p -n -i eth0 -c 4 src {source} and proto 112")
        assert holders(lab, PAIR, VIP)
        assert holders(lab, TRIO, OF_THE_TRIO[0])


def test_connections_are_copied_from_a_peer_and_not_from_a_stranger(lab, pair):
    target, peer = pair
    stranger = lab["near1"]
    configuration = peer.run("cat /etc/nftfarm/conntrackd.conf").stdout
    configuration = configuration.replace(f" {peer.address()}\n", f" {stranger.address()}\n").replace("/nftfarm/", "/")
    invent = "conntrack -I -p udp -s 192.0.2.77 -d 192.0.2.78 --sport {0} --dport 9 -t 60"

    def copied():
        return target.run("conntrack -L -s 192.0.2.77").stdout

    stranger.run(invent.format(1111))
    with running(stranger, "conntrackd -C /run/stranger.conf", configuration):
        wait_for(
            lambda: "1111" in stranger.run("conntrackd -C /run/stranger.conf -i", check=False).stdout, "conntrackd"
        )
        stranger.run(f"{invent.format(1112)}; conntrackd -C /run/stranger.conf -B")
        peer.run(invent.format(2222))
        wait_for(lambda: "sport=2222" in copied(), "the peer's connection")
        time.sleep(1)
    assert "sport=111" not in copied()


def order_drain(source, target, identity):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if identity:
        context.load_cert_chain(identity)
    overrides = {"dsr": {"near1": {"state": {"value": "draining", "inventory": "enabled"}}}}
    message = {
        "condition": {"fit": True, "serving": False, "standby": False},
        "overrides": [overrides, {"dsr": {"near1": time.time()}}],
    }
    with source.namespace.socket(socket.AF_INET, socket.SOCK_STREAM) as sock:
        sock.settimeout(3)
        sock.connect((target.address(), AGENT_PORT))
        with suppress(OSError), context.wrap_socket(sock) as tls:
            tls.sendall(json.dumps(message).encode() + b"\n")
            tls.settimeout(0.5)
            tls.recv(1)


def test_an_order_needs_both_a_peers_address_and_its_key(lab, pair, tmp_path):
    target, peer = pair
    for name in (peer.name, "lb3"):
        (tmp_path / name).write_text(lab[name].run("cat /var/lib/nftfarm/identity.pem").stdout)

    with pytest.raises(TimeoutError):
        order_drain(lab["near1"], target, tmp_path / peer.name)
    for identity in (None, tmp_path / "lb3"):
        order_drain(peer, target, identity)
    time.sleep(COPYING_SECONDS)
    assert backend_of(target, "dsr", "near1")["state"] == "enabled"

    order_drain(peer, target, tmp_path / peer.name)
    wait_for(lambda: backend_of(target, "dsr", "near1")["state"] == "draining", "the peer's own order", timeout=20)
    target.run("nftfarm enable dsr near1")
    wait_for(lambda: backend_of(peer, "dsr", "near1")["state"] == "enabled", "the order to be undone")


def test_doctor_and_metrics_name_a_silent_peer_and_a_stopped_daemon(lab, pair):
    active, other = pair
    assert problems(other) == []
    metrics = other.run("nftfarm metrics").stdout
    assert f'nftfarm_cluster_peer_heard{{peer="{active.name}"}} 1\n' in metrics
    assert "nftfarm_cluster_fit 1\n" in metrics

    other.run("systemctl stop nftfarm-agent nftfarm-vrrp")
    try:
        wait_for(lambda: f'{{peer="{other.name}"}} 0\n' in active.run("nftfarm metrics").stdout, "the silence to show")
        assert "nftfarm_cluster_serving 1\n" in active.run("nftfarm metrics").stdout
        assert any(problem.startswith(f"{other.name} is not heard") for problem in problems(active))
        assert any("systemctl start nftfarm-vrrp.service" in problem for problem in problems(other))
    finally:
        other.run("systemctl start nftfarm-agent nftfarm-vrrp")


def test_the_rules_that_doctor_prints_let_a_cluster_through_a_firewall(lab, pair):
    _, other = pair
    chain = "chain input { type filter hook input priority 0; policy drop; iif lo accept; meta l4proto icmpv6 accept;"
    other.run(
        "nft -f -", stdin=f"table inet wall {{ {chain} ct direction reply accept; ct state untracked accept; }}; }}"
    )
    try:
        cures = [problem.rpartition(": ")[2] for problem in problems(other) if "table inet wall" in problem]
        assert len(cures) == 3
        other.run(" && ".join(cures))
        settled(lab, PAIR, VIP)
        assert [problem for problem in problems(other) if "wall" in problem] == []
    finally:
        other.run("nft delete table inet wall")
