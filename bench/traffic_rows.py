"""Which costs of traffic are compared with which, and their targets."""

from collections.abc import Iterator
from dataclasses import replace

from bench import connections, nftlb, packets
from bench.connections import Load
from bench.model import Balancer, Software
from bench.packets import Series
from bench.rows import Method, Row, Table, Target

_PACKETS, _GUESTS, _HTTP = Method(packets.measure, 15), Method(packets.measure, 3), Method(connections.measure, 5)
_NS, _RATE = "ns", "connections a CPU second"

_NFTLB = Table("packets", "A packet, against nftlb and the textbook rule", _NS, _PACKETS, chart="packets")
_SCALE = Table("packets", "A packet at scale, and with features", _NS, _PACKETS)
_DENIED = Table("packets", "Dropping a denied source", _NS, _PACKETS)
_IPVS = Table("instructions", "A packet, against IPVS", "instructions", _GUESTS, chart="ipvs")
_KERNELS = Table("http", "HTTP connections, against nftlb and iptables", _RATE, _HTTP, chart="http")
_PROXIES = Table("http", "HTTP connections, against proxies", _RATE, _HTTP, chart="proxies")
_SIZES = Table("http", "HTTP connections as responses grow", _RATE, _HTTP, chart="sizes")

_DSR, _DNAT = Balancer(Software.NFTFARM, "dsr"), Balancer(Software.NFTFARM, "dnat")


def _added(bound: float) -> Target:
    return Target("at most", bound, "ratio of added cost")


def _packet(
    table: Table, title: str, words: str, ours: Series, against: str, other: Series, target: Target | None
) -> Row:
    balancer = ours.balancer
    floor = Series(Balancer(Software.FLOOR, "dsr", balancer.family, weights=(1,), emulated=balancer.emulated))
    title = f"`{balancer.topology}` {ours.direction}, IPv{balancer.family}{title}"
    words += f" {balancer.topology} {ours.direction} ipv{balancer.family}"
    return Row(table, title, words, ours, against, other, floor, target)


def _directions(balancer: Balancer) -> list[str]:
    return ["requests", "replies"] if balancer.carries_replies else ["requests"]


def _against_nftlb() -> Iterator[Row]:
    def rows(ours: Balancer, title: str, words: str, target: Target | None) -> Iterator[Row]:
        theirs, against = replace(ours, software=Software.NFTLB), f"nftlb `{nftlb.MODES[ours.topology]}`"
        for way in _directions(ours) if ours.protocol == "tcp" else ["requests"]:
            yield _packet(_NFTLB, title, f"nftlb {words}", Series(ours, way), against, Series(theirs, way), target)

    for family in (4, 6):
        dsr = replace(_DSR, family=family)
        yield from rows(dsr, "", "tcp equal", _added(0.7))
        yield from rows(replace(dsr, weights=(1, 2, 3)), ", weights 1:2:3", "tcp unequal", _added(0.5))
        for topology, target in (("stateless_nat", _added(0.5)), ("dnat", None), ("snat", None)):
            yield from rows(replace(dsr, topology=topology), "", "tcp equal", target)
        l3dr = replace(dsr, topology="l3dr")
        textbook = Series(replace(l3dr, software=Software.TEXTBOOK))
        yield _packet(_NFTLB, "", "textbook tcp equal", Series(l3dr), Software.TEXTBOOK, textbook, _added(0.7))
    for topology, target in (("dsr", _added(0.7)), ("stateless_nat", _added(0.5)), ("dnat", None)):
        yield from rows(replace(_DSR, topology=topology, protocol="udp"), ", UDP", "udp equal", target)


def _against_one_farm() -> Iterator[Row]:
    many, bound = replace(_DSR, farms=1000), Target("at most", 1.25)
    for title, words, series, target in (
        ("100 backends", "scale backends", Series(replace(_DSR, weights=(1,) * 100)), bound),
        ("1,000 farms, all flows to one", "scale farms", Series(many), bound),
        ("1,000 farms, flows spread over all", "scale farms", Series(many, farms=many.farms), bound),
        ("a third of the buckets in handover", "features handover", Series(replace(_DSR, feature="handover")), None),
        ("persistence", "features persistence", Series(replace(_DSR, feature="persistence")), None),
    ):
        yield Row(_SCALE, f"`dsr`, {title}", words, series, "one plain farm of 3 backends", Series(_DSR), target=target)
    for one in (_DSR, _DNAT):
        two = Series(replace(one, cores=2))
        yield Row(_SCALE, f"`{one.topology}` on two cores", "features cores", two, "one core", Series(one))


def _denying() -> Iterator[Row]:
    listing = replace(_DNAT, feature="deny", denied=10_000)
    ipset = Series(replace(listing, software=Software.IPTABLES), "denied")
    for key in ("deny", "lb_deny"):
        ours, title = replace(listing, feature=key), f"`{key}` of 10,000 addresses"
        against = "iptables raw with an ipset"
        yield Row(_DENIED, title, "deny iptables", Series(ours, "denied"), against, ipset, target=Target("below", 1))
        yield Row(_SCALE, f"`dnat`, passing a {title}", "deny", Series(ours), "no list", Series(_DNAT))


def _against_ipvs() -> Iterator[Row]:
    for family in (4, 6):
        dsr = replace(_DSR, family=family, emulated=True)
        direct = Series(replace(dsr, software=Software.IPVS))
        yield _packet(_IPVS, "", "ipvs", Series(dsr), "IPVS direct routing", direct, _added(0.33))
    nat = Balancer(Software.IPVS, "dnat", emulated=True)
    for topology, feature in (("dnat", ""), ("dnat", "offload"), ("snat", "offload")):
        ours = Balancer(Software.NFTFARM, topology, feature=feature, emulated=True)
        title, target = (", `offload: true`", Target("below", 1)) if feature else ("", None)
        for way in _directions(ours):
            yield _packet(_IPVS, title, f"ipvs {feature}", Series(ours, way), "IPVS NAT", Series(nat, way), target)


def _http(table: Table, title: str, words: str, ours: Balancer, against: str, other: Load, least: float = 0) -> Row:
    load, target = Load((ours,), other.size), Target("at least", least) if least else None
    return Row(table, f"`{ours.topology}`{title}", f"{words} {ours.topology}", load, against, other, target=target)


def _against_kernels() -> Iterator[Row]:
    for topology, mode, least in (
        ("dsr", "dsr", 0),
        ("stateless_nat", "dnat", 2),
        ("dnat", "dnat", 1.15),
        ("snat", "snat", 1.15),
    ):
        theirs = Load((Balancer(Software.NFTLB, mode),))
        yield _http(_KERNELS, "", "nftlb", replace(_DSR, topology=topology), f"nftlb `{mode}`", theirs, least)
    ours = replace(_DSR, family=6)
    yield _http(_KERNELS, ", IPv6", "nftlb ipv6", ours, "nftlb `dsr`", Load((replace(ours, software=Software.NFTLB),)))
    for count in (3, 30, 100):
        ours = replace(_DNAT, weights=(1,) * count)
        theirs = Load((replace(ours, software=Software.IPTABLES),))
        yield _http(_KERNELS, f", {count} backends", "iptables", ours, "iptables", theirs)
    yield _http(_KERNELS, "", "topologies", _DSR, "nftfarm `dnat`", Load((_DNAT,)))


def _against_proxies() -> Iterator[Row]:
    proxies = {
        "HAProxy, TCP": Balancer(Software.HAPROXY, "tcp"),
        "HAProxy, HTTP": Balancer(Software.HAPROXY, "http"),
        "nginx, stream": Balancer(Software.NGINX, "tcp"),
        "nginx, HTTP": Balancer(Software.NGINX, "http"),
    }
    snat = replace(_DSR, topology="snat")
    for name, proxy in proxies.items():
        yield _http(_PROXIES, "", "proxies", snat, name, Load((proxy,)))
    for topology, least in (("dsr", 14), ("stateless_nat", 7), ("snat", 4)):
        best = Load(tuple(proxies.values()))
        yield _http(_PROXIES, "", "proxies", replace(_DSR, topology=topology), "the best of four proxies", best, least)
    nginx = tuple(proxy for proxy in proxies.values() if proxy.software is Software.NGINX)
    for ours in (_DSR, snat):
        for name, size in (("512 B", 512), ("10 KB", 10 << 10), ("80 KB", 80 << 10), ("640 KB", 640 << 10)):
            yield _http(_SIZES, f", {name}", "sizes", ours, "nginx in its better mode", Load(nginx, size))


ROWS = [
    *_against_nftlb(),
    *_against_one_farm(),
    *_denying(),
    *_against_ipvs(),
    *_against_kernels(),
    *_against_proxies(),
]
