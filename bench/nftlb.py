"""Debian's nftlb, set up for speed: a hash scheduler, and no persistence, limits, logs or helpers."""

import json

from bench.model import PORT, Balancer
from bench.testbed import Testbed
from lab.process import run

MODES = {"dsr": "dsr", "stateless_nat": "stlsdnat", "dnat": "dnat", "snat": "snat"}

_CONFIGURATION = "/etc/nftlb.json"


def prepare(testbed: Testbed, balancer: Balancer) -> None:
    """Write the configuration."""
    node, vips = testbed.node(balancer), testbed.vips(balancer)
    # nftlb acts on keys in the order in which they come: a state before the address leaves the chain empty.
    backends = [
        {
            "name": f"backend{backend.number}",
            "ip-addr": testbed.address(balancer, backend),
            **({} if balancer.tracks else {"ether-addr": testbed.mac(balancer, backend)}),
            "weight": str(backend.weight),
            "state": "up",
        }
        for backend in balancer.backends
    ]
    farms = [
        {
            "name": f"farm{index}",
            "family": f"ipv{balancer.family}",
            "virtual-addr": vip,
            "virtual-ports": str(PORT),
            "mode": MODES[balancer.topology],
            "protocol": balancer.protocol,
            "scheduler": "hash",
            "sched-param": "srcip srcport",
            "state": "up",
            "backends": backends,
        }
        for index, vip in enumerate(vips)
    ]
    node.run(f"cat >{_CONFIGURATION}", stdin=json.dumps({"farms": farms}))


def load(testbed: Testbed, balancer: Balancer) -> None:
    """Have nftlb write its rules and exit."""
    run([*testbed.node(balancer).prefix, "nftlb", "--exit", "--log", "0", "--config", _CONFIGURATION], timeout=900)
