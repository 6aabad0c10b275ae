"""What the figures were measured on."""

import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from bench.rows import Row
from bench.testbed import PEER_PACKAGES
from lab import Description, System, image
from lab.process import run

# The packages behind a row's word.
_PEERS = {"nftlb": ["nftlb"], "iptables": ["iptables"], "proxies": ["haproxy", "nginx"], "sizes": ["nginx"]}


def describe(rows: Sequence[Row]) -> str:
    """Name the hardware and the versions that these rows use, and tell how busy the machine is."""
    processors = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", processors, re.MULTILINE)
    release = Description({}, {}).release
    peers = sorted({package for row in rows for word in row.words for package in _PEERS.get(word, [])})
    database = image.root_for(System.EQUIPPED, release, PEER_PACKAGES if peers else []) / "var/lib/dpkg"
    query = ["dpkg-query", f"--admindir={database}", "--show", "--showformat=${Package} ${Version}, "]
    emulated = any("ipvs" in row.words for row in rows)
    kernel = "Debian's kernel under QEMU" if emulated else f"Linux {platform.release()}"
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} {'virtual ' * ('hypervisor' in processors)}"
        f"CPUs, {kernel}; load average {os.getloadavg()[0]:.1f} at the start. Debian {release}, "
        f"{run([*query, 'nftables', *peers]).stdout}ansible-core {version('ansible-core')}."
    )
