"""Bare forwarding: the least that a host can do to pass a packet on."""

from bench.model import Balancer
from bench.testbed import Testbed

_RULESET = """
table netdev floor {{
  chain ingress {{
    type filter hook ingress device "eth0" priority filter
    {ip} daddr {vip} fwd {ip} to {backend} device "eth0"
  }}
}}
"""


def load(testbed: Testbed, balancer: Balancer) -> None:
    """Send all that comes for the VIP to the one backend."""
    [vip], [backend] = testbed.vips(balancer), balancer.backends
    ip = "ip" if balancer.family == 4 else "ip6"
    ruleset = _RULESET.format(ip=ip, vip=vip, backend=testbed.address(balancer, backend))
    testbed.node(balancer).run("nft --file -", stdin=ruleset)
