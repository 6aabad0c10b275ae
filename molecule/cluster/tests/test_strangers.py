"""Balancers listen only to each other, and say so when they cannot."""

import json
import re
import socket
import ssl
import struct
import time
from contextlib import contextmanager, suppress

import pytest
from clustering import (
    COPYING_SECONDS,
    NOBODY,
    Traffic,
    backend_of,
    holders,
    invent_connections,
    invented,
    problems,
    settled,
)
from clusters import OF_THE_TRIO, PAIR, SERVICES, TRIO, VIP
from forging import UDP, VRRP, advert, datagram, frame
from frames import tapped

from lab.process import wait_for

AGENT_PORT = 9714
CONNTRACKD = ("127.0.102.1", 9715)
NEW_MAC = "02:00:00:00:99:99"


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


def yields_to(lab, names, address, sender, forged):
    """Whether the serving balancer gives up the address while that frame keeps coming."""
    with tapped(sender) as tap:
        for _ in range(5):
            tap.send(forged)
            time.sleep(0.1)
            if not holders(lab, names, address):
                return True
    return False


def advert_of(peer, active, family, mac, ttl=255):
    settings = active.run("cat /etc/nftfarm/keepalived.conf").stdout
    router_id, interval, anchor = re.search(
        r"router_id (\d+).*_int (\S+).*ipaddress \{\s+([^/]+)", settings, re.DOTALL
    ).groups()
    to_mac, to = (active.interfaces[0].mac, active.address()) if family == 4 else ("33:33:00:00:00:12", "ff02::12")
    ends = peer.address(family), to
    return frame((mac, to_mac), ends, VRRP, advert(ends, int(router_id), round(float(interval) * 100), anchor), ttl)


@pytest.mark.parametrize(("names", "address", "family"), [(PAIR, VIP, 4), (TRIO, OF_THE_TRIO[0], 6)], ids=["4", "6"])
def test_an_advert_that_forges_a_peers_address_moves_nothing(lab, names, address, family):
    active, peer, *_ = settled(lab, names, address)
    stranger, peers_mac = lab["near1"], peer.interfaces[0].mac

    def yields(sender, *link):
        return yields_to(lab, [active.name], address, sender, advert_of(peer, active, family, *link))

    assert not yields(stranger, stranger.interfaces[0].mac)
    # As if the peer had routed it.
    assert not yields(peer, peers_mac, 254)
    wait_for(lambda: yields(peer, peers_mac), "the same advert from the peer to count")


def test_a_peer_is_still_heard_after_its_card_was_changed(lab, pair):
    active, peer = pair
    change = "ip link set eth0 address {}; sleep 0.1"
    peer.run("nftfarm standby; sysctl net.ipv4.conf.eth0.arp_notify=1 net.ipv6.conf.eth0.ndisc_notify=1")
    try:
        peer.run(change.format(NEW_MAC))
        wait_for(lambda: yields_to(lab, [active.name], VIP, peer, advert_of(peer, active, 4, NEW_MAC)), "its advert")
    finally:
        peer.run(change.format(peer.interfaces[0].mac) + "; nftfarm resume")


def test_connections_are_copied_from_a_peer_and_from_no_forger_or_local_user(lab, pair):
    target, peer = pair
    stranger, ports = lab["near1"], struct.pack("!HH", 2222, 9)
    with tapped(target, "lo") as tap:
        invent_connections(peer, [2222])
        wait_for(lambda: 2222 in invented(target), "the peer's connection")
        copy = next(item[42:] for item in tap.frames(outgoing=True) if ports in item[42:] and item[23] == UDP)

    def copy_of(port):
        return copy.replace(ports, struct.pack("!HH", port, 9))

    def send_as(user, port):
        program = f"import socket; socket.socket(type=socket.SOCK_DGRAM).sendto({copy_of(port)!r}, {CONNTRACKD})"
        target.run(f"setpriv --reuid {user} python3 -", stdin=program, check=False)

    # kube-proxy sets this, and neighbours then reach loopback addresses.
    target.run("sysctl net.ipv4.conf.eth0.route_localnet=1")
    macs = peer.interfaces[0].mac, target.interfaces[0].mac
    with tapped(peer) as beside, tapped(stranger) as outside:
        for address in (target.address(), CONNTRACKD[0]):
            ends, payload = (peer.address(), address), datagram(CONNTRACKD[1], copy_of(2223))
            outside.send(frame((stranger.interfaces[0].mac, macs[1]), ends, UDP, payload))
            beside.send(frame(macs, ends, UDP, payload))
    send_as(65534, 2224)
    send_as(0, 2225)
    wait_for(lambda: 2225 in invented(target), "the same copy from root to count")
    target.run("sysctl net.ipv4.conf.eth0.route_localnet=0")
    assert invented(target) == {2222, 2225}
    for node in pair:
        node.run(f"conntrack -D -s {NOBODY}", check=False)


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
        assert len(cures) == 2
        other.run(" && ".join(cures))
        settled(lab, PAIR, VIP)
        assert [problem for problem in problems(other) if "wall" in problem] == []
    finally:
        other.run("nft delete table inet wall")
