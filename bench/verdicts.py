"""What the agent costs, and how soon its verdicts reach the kernel."""

import re
import time
from collections.abc import Sequence

from bench import product
from bench.model import PORT
from bench.stopwatch import Stopwatch
from bench.testbed import CLIENT
from lab import LabError
from lab.client import Client
from lab.process import wait_for

_WATCH_SECONDS = 10
_POLL_SECONDS = 0.5
_REFUSAL = """
table ip refusal {{
  chain input {{
    type filter hook input priority filter
    ip daddr {address} tcp dport {port} reject with tcp reset
  }}
}}
"""


def watch_agent(watch: Stopwatch) -> None:
    """Take its "cores", "memory", "probes" a second and "false" verdicts, while all backends are well."""

    def readings() -> tuple[float, float, int]:
        cpu = watch.node.run("systemctl show --value --property=CPUUsageNSec nftfarm-agent").stdout
        servers = (watch.testbed.lab[server] for server in watch.testbed.servers)
        accepted = sum(int(server.run("nstat -asz TcpPassiveOpens").stdout.split()[-2]) for server in servers)
        return time.monotonic(), int(cpu) / 1e9, accepted

    before = readings()
    time.sleep(_WATCH_SECONDS)
    seconds, cpu, probes = (after - earlier for after, earlier in zip(readings(), before, strict=True))
    peak = watch.node.run("grep VmHWM /proc/$(systemctl show --value --property=MainPID nftfarm-agent)/status").stdout
    false = watch.node.run("journalctl --identifier=nftfarm").stdout.count(" is down: ")
    memory = int(peak.split()[1]) * 1024 / 1e6
    watch.figures.update(cores=cpu / seconds, probes=probes / seconds, memory=memory, false=false)


def delay(watch: Stopwatch, server: str, address: str, farms: Sequence[int]) -> float:
    """Fail a backend, and give the seconds from the verdict until the last of its farms has changed in the kernel."""
    testbed, balancer = watch.testbed, watch.balancer
    names = {product.farm_name(testbed, balancer, index) for index in farms}
    journal = f"journalctl --identifier=nftfarm --output=short-unix --since=@{time.time():.6f}"
    changed: dict[str, float] = {}

    def all_changed() -> bool:
        time.sleep(_POLL_SECONDS)
        # The agent writes this line once the kernel has accepted the change.
        lines = re.findall(r"^(\S+) .* farm (\S+) \(IPv4\): now served", watch.node.run(journal).stdout, re.MULTILINE)
        changed.update((name, float(stamp)) for stamp, name in reversed(lines))
        return changed.keys() >= names

    testbed.lab[server].run("nft --file -", stdin=_REFUSAL.format(address=address, port=PORT))
    wait_for(all_changed, f"{len(names)} farms to drop {address}", timeout=300)
    client, vip = Client(testbed.lab[CLIENT]), testbed.vips(balancer)[farms[-1]]
    try:
        for _ in range(30):
            client.ask(vip, PORT)
    except OSError as error:
        raise LabError(f"{vip} still sends connections to {address}") from error
    backends = product.farm_status(testbed, balancer, farms[0])["backends"]
    verdict: float = next(backend["since"] for backend in backends if backend["address"] == address)
    return max(changed[name] for name in names) - verdict
