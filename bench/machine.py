"""What the figures were measured on."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from lab import Description, System, image
from lab.process import run


def describe() -> str:
    """Name the hardware and the versions, and tell how busy the machine is."""
    processors = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", processors, re.MULTILINE)
    release = Description({}, {}).release
    database = image.root_for(System.EQUIPPED, release, ["nftlb"]) / "var/lib/dpkg"
    query = ["dpkg-query", f"--admindir={database}", "--show", "--showformat=${Package} ${Version}, "]
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} {'virtual ' * ('hypervisor' in processors)}"
        f"CPUs, Linux {platform.release()}; load average {os.getloadavg()[0]:.1f} at the start.\n"
        f"Debian {release}, {run([*query, 'nftables', 'nftlb']).stdout}ansible-core {version('ansible-core')}.\n"
    )
