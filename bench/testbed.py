"""The benchmark's lab: a client, three servers, and a host for each balancer."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Self

from bench.model import FIRST_BACKEND_NUMBER, SERVERS, Backend, Balancer, Software
from lab import Description, Host, Lab, System
from lab.node import Node

CLIENT = "client"
# The client host owns all of these, and stands for a router with many clients behind it.
CLIENT_NETWORKS = {4: ip_network("198.18.0.0/24"), 6: ip_network("2001:db8::/120")}

_SEGMENTS = {"front": ["10.0.0.0/8", "fd00::/64"], "back": ["172.16.0.0/24", "fd00:1::/64"]}
_FIRST_BALANCER_NUMBER = 150
_ROUTES = {"default": CLIENT}


@dataclass(frozen=True)
class Testbed:
    """A lab whose balancers have no rules yet."""

    lab: Lab
    numbers: dict[Balancer, int]

    @classmethod
    @contextmanager
    def temporary(cls, balancers: Iterable[Balancer]) -> Iterator[Self]:
        """Build the lab, and remove it however the block ends."""
        numbers = {item: number for number, item in enumerate(dict.fromkeys(balancers), _FIRST_BALANCER_NUMBER)}
        hosts = {CLIENT: Host({"front": 1})}
        for number, name in enumerate(SERVERS, FIRST_BACKEND_NUMBER):
            hosts[name] = Host(dict.fromkeys(_SEGMENTS, number), System.EQUIPPED, _ROUTES, serves=True)
        hosts |= {_host_name(number): _host(balancer, number) for balancer, number in numbers.items()}
        with Lab.temporary("bench", Description(_SEGMENTS, hosts)) as lab:
            testbed = cls(lab, numbers)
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

    def mac(self, balancer: Balancer, backend: Backend) -> str:
        """Give the MAC at which a balancer reaches a backend."""
        return next(leg.mac for leg in self.lab[backend.server].interfaces if leg.segment == balancer.backend_segment)

    def _add_addresses(self) -> None:
        self.lab[CLIENT].namespace.ip(f"route add local {network} dev lo" for network in CLIENT_NETWORKS.values())
        for server in SERVERS:
            node = self.lab[server]
            devices = {leg.segment: leg.name for leg in node.interfaces}
            node.namespace.ip(
                {
                    f"address replace {self.address(balancer, backend)} dev {devices[balancer.backend_segment]}"
                    for balancer in self.numbers
                    for backend in balancer.backends[len(SERVERS) :]
                    if backend.server == server
                }
            )


def _host_name(number: int) -> str:
    return f"lb{number}"


def _host(balancer: Balancer, number: int) -> Host:
    is_nftlb = balancer.software is Software.NFTLB
    return Host(
        {"front": number, balancer.backend_segment: number},
        System.EQUIPPED,
        _ROUTES,
        # The product turns forwarding on by itself.
        forwarding=is_nftlb and balancer.tracks,
        packages=["nftlb"] if is_nftlb else [],
    )
