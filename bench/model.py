"""What is measured: balancers, each with its software and its farms. Addresses follow from a balancer's number."""

from dataclasses import dataclass
from enum import StrEnum
from ipaddress import ip_address
from typing import NamedTuple

PORT = 80
SERVERS = ("web1", "web2", "web3")
FIRST_BACKEND_NUMBER = 11


class Software(StrEnum):
    """Who writes a balancer's rules."""

    FLOOR = "bare forwarding"
    NFTFARM = "nftfarm"
    NFTLB = "nftlb"


class Backend(NamedTuple):
    """A member of a pool. Past the third, backends are further addresses of the same servers."""

    server: str
    number: int
    weight: int


@dataclass(frozen=True)
class Balancer:
    """One configuration, which gets a host of its own."""

    software: Software
    # By the product's name, whatever the software calls it.
    topology: str
    family: int = 4
    weights: tuple[int, ...] = (1, 1, 1)
    farms: int = 1

    def __str__(self) -> str:
        return f"{self.software} {self.topology} IPv{self.family} ({self.farms} x {len(self.weights)} backends)"

    @property
    def backends(self) -> list[Backend]:
        """The pool of each of its farms."""
        return [
            Backend(SERVERS[index % len(SERVERS)], FIRST_BACKEND_NUMBER + index, weight)
            for index, weight in enumerate(self.weights)
        ]

    @property
    def tracks(self) -> bool:
        """Whether conntrack does the work."""
        return self.topology in {"dnat", "snat"}

    @property
    def carries_replies(self) -> bool:
        """Whether replies cross the balancer."""
        return self.topology not in {"dsr", "l3dr"}

    @property
    def backend_segment(self) -> str:
        """Routing back out of one interface costs redirects, while nftlb's stateless modes are at their best on one."""
        return "back" if self.tracks else "front"

    def vips(self, number: int) -> list[str]:
        """Give the VIP of each farm, on the host of this number."""
        first = ip_address(f"10.{number}.0.1" if self.family == 4 else f"fd00::{number}:1")
        return [str(first + index) for index in range(self.farms)]
