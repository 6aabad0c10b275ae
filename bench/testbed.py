"""The benchmark's lab: a client, some servers, and a host for each balancer."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from bench.model import CLIENT_NETWORKS, DENIED_NETWORK, FIRST_BACKEND_NUMBER, Backend, Balancer, Software
from lab import Description, Host, Lab, System
from lab.node import Node

CLIENT = "client"
# One root serves for all of these.
PEER_PACKAGES = ["haproxy", "ipset", "iptables", "libnginx-mod-stream", "nftlb", "nginx", "wrk"]
PACKAGED = {Software.HAPROXY, Software.IPTABLES, Software.NFTLB, Software.NGINX}

_SEGMENTS = {"front": ["10.0.0.0/8", "fd00::/64"], "back": ["172.16.0.0/24", "fd00:1::/64"]}
_FIRST_BALANCER_NUMBER = 150
_ROUTES = {"default": CLIENT}


@dataclass(frozen=True)
class Testbed:
    """A lab whose balancers have no rules yet."""

    lab: Lab
    numbers: dict[Balancer, int]
    servers: list[str]

    @classmethod
    @contextmanager
    def temporary(cls, balancers: Iterable[Balancer], *, web: bool = False) -> Iterator[Self]:
        """Build the lab, and remove it however the block ends. With web, wrk and nginx replace the echo server."""
        numbers = {item: number for number, item in enumerate(dict.fromkeys(balancers), _FIRST_BALANCER_NUMBER)}
        servers = [f"web{index + 1}" for index in range(max(balancer.servers for balancer in numbers))]
        packages = PEER_PACKAGES if web else []
        hosts = {CLIENT: Host({"front": 1}, System.EQUIPPED if web else System.BARE, packages=packages)}
        for number, name in enumerate(servers, FIRST_BACKEND_NUMBER):
            legs = dict.fromkeys(_SEGMENTS, number)
            hosts[name] = Host(legs, System.EQUIPPED, _ROUTES, serves=not web, packages=packages)
        hosts |= {_host_name(number): _host(balancer, number) for balancer, number in numbers.items()}
        with Lab.temporary("bench", Description(_SEGMENTS, hosts)) as lab:
            for name, host in hosts.items():
                if host.packages == PEER_PACKAGES:
                    lab[name].run("systemctl stop haproxy nftlb nginx")
            testbed = cls(lab, numbers, servers)
            testbed._add_addresses()
            yield testbed

    def node(self, balancer: Balancer) -> Node:
        """Give a balancer's host."""
        return self.lab[_host_name(self.numbers[balancer])]

    def vips(self, balancer: Balancer) -> list[str]:
        """Give the VIP of each of a balancer's farms."""
        return balancer.vips(self.numbers[balancer])

    def address(self, balancer: Balancer, backend: Backend) -> str:
        """Give the address by which a balancer knows a backend."""
        leg = self.lab.description.interface("", balancer.backend_segment, backend.number)
        return next(str(address.ip) for address in leg.addresses if address.version == balancer.family)

    def addresses(self, balancer: Balancer) -> list[str]:
        """Give those of all its backends."""
        return [self.address(balancer, backend) for backend in balancer.backends]

    def mac(self, balancer: Balancer, backend: Backend) -> str:
        """Give the MAC at which a balancer reaches a backend."""
        return next(leg.mac for leg in self.lab[backend.server].interfaces if leg.segment == balancer.backend_segment)

    def _add_addresses(self) -> None:
        networks = [*CLIENT_NETWORKS.values(), DENIED_NETWORK]
        self.lab[CLIENT].namespace.ip(f"route add local {network} dev lo" for network in networks)
        for server in self.servers:
            node = self.lab[server]
            devices = {leg.segment: leg.name for leg in node.interfaces}
            node.namespace.ip(
                {
                    f"address replace {self.address(balancer, backend)} dev {devices[balancer.backend_segment]}"
                    for balancer in self.numbers
                    for backend in balancer.backends[balancer.servers :]
                    if backend.server == server
                }
            )


def _host_name(number: int) -> str:
    return f"lb{number}"


def _host(balancer: Balancer, number: int) -> Host:
    routes = balancer.tracks or balancer.software is Software.TEXTBOOK
    return Host(
        {"front": number, balancer.backend_segment: number},
        System.VM if balancer.emulated else System.EQUIPPED,
        _ROUTES,
        # The product turns forwarding on by itself.
        forwarding=routes and balancer.software is not Software.NFTFARM,
        packages=["ipvsadm"] if balancer.emulated else PEER_PACKAGES if balancer.software in PACKAGED else [],
        counts_instructions=balancer.emulated,
    )
