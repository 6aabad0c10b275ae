"""Timing what is done to a balancer, and making sure that its farms then serve."""

import resource
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from bench.model import PORT, Balancer
from bench.report import progress
from bench.testbed import CLIENT, Testbed
from lab import LabError
from lab.client import Client
from lab.node import Node
from lab.process import wait_for
from lab.site import Site

_ASK_SECONDS = 0.2
# Runs a command on a host, and adds a line with its peak memory in KiB.
_WITH_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    " print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@dataclass(frozen=True)
class Stopwatch:
    """A balancer in a lab of its own, and the figures taken so far. A timed step NAME also gives "NAME cpu"."""

    testbed: Testbed
    balancer: Balancer
    wanted: set[str]
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def node(self) -> Node:
        """The balancer's host."""
        return self.testbed.node(self.balancer)

    def wants(self, step: str) -> bool:
        """Tell whether a row needs a figure of this step."""
        return any(name.split()[0] == step for name in self.wanted)

    def time(self, name: str, action: Callable[[], object]) -> None:
        """Take the seconds on the clock, and those of CPU time on the controller and the hosts together."""
        cpu, start = self._cpu_seconds(), time.monotonic()
        action()
        self.figures[name] = time.monotonic() - start
        self.figures[f"{name} cpu"] = self._cpu_seconds() - cpu
        progress(f"  {name}: {self.figures[name]:.1f} s, and {self.figures[f'{name} cpu']:.1f} s of CPU")

    def time_until_serving(self, name: str, action: Callable[[], object]) -> None:
        """Go on until the first and the last farm answer."""

        def act_and_wait() -> None:
            action()
            wait_for(self._serves, f"the first and the last farm of {self.balancer} to answer", timeout=180)

        self.time(name, act_and_wait)

    def time_command(self, name: str, command: str, expected: str) -> None:
        """Run a command on the balancer, which must print the expected text. It also gives "NAME memory"."""

        def act() -> None:
            output = self.node.run(f"python3 -c '{_WITH_PEAK}' {command}").stdout
            if expected not in output:
                raise LabError(f"{command} did not print {expected}:\n{output[-2000:]}")
            self.figures[f"{name} memory"] = int(output.split()[-1]) * 1024 / 1e6

        self.time(name, act)

    def time_runs(self, site: Site) -> None:
        """Take the "run" and, if it is wanted, the "rerun", which must change nothing."""

        def rerun() -> None:
            if any((run := site.run()).changed.values()):
                raise LabError(f"a rerun changed something:\n{run.output}")

        self.time_until_serving("run", site.run)
        if self.wants("rerun"):
            self.time("rerun", rerun)

    def _serves(self) -> bool:
        client, vips = Client(self.testbed.lab[CLIENT], timeout=_ASK_SECONDS), self.testbed.vips(self.balancer)
        try:
            return all(client.ask(vip, PORT).backend in self.testbed.servers for vip in {vips[0], vips[-1]})
        except OSError:
            return False

    def _cpu_seconds(self) -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        hosts = [self.node, *(self.testbed.lab[server] for server in self.testbed.servers)]
        return (
            children.ru_utime
            + children.ru_stime
            + sum(host.cpu_seconds() for host in hosts if host.namespace.path.exists())
        )
