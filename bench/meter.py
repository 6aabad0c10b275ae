"""A balancer's own CPU time.

A veth normally does the receiver's work in the sender's process. With threaded NAPI on both ends of each cable, one
kernel thread does exactly what the balancer does to the packets of that interface, from receiving to sending on.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import Lab, LabError
from lab.namespace import Namespace
from lab.node import Node
from lab.process import run

CPUS = sorted(os.sched_getaffinity(0), reverse=True)


class Meter:
    """The threads of one host's interfaces, one for each core that it is to use."""

    def __init__(self, lab: Lab, node: Node, cores: int = 1) -> None:
        if cores > len(CPUS):
            raise LabError(f"a row needs {cores} CPUs, and this machine has {len(CPUS)}")
        self._cores = cores
        self._threads: list[int] = []
        for leg in node.interfaces:
            ends = (node.namespace, leg.name), (lab.controller, leg.port)
            for namespace, device in ends if cores > 1 else ():
                run([*namespace.prefix, "ethtool", "--set-channels", device, "rx", str(cores), "tx", str(cores)])
            self._threads += _give_threads(*ends[0], cores)
            _give_threads(*ends[1], cores)

    def nanoseconds(self) -> int:
        """Tell how long they have run."""
        return sum(map(_run_time, self._threads))

    def uses_all_cores(self) -> bool:
        """Tell whether the first interface's threads have all had a real part of its work."""
        times = [_run_time(thread) for thread in self._threads[: self._cores]]
        return min(times) > max(times) / 10


class GuestMeter:
    """The same in a virtual machine, where a nanosecond is an instruction."""

    def __init__(self, node: Node) -> None:
        self._node = node
        switches = "".join(f"echo 1 >/sys/class/net/{leg.name}/threaded && " for leg in node.interfaces)
        threads = node.run(f"{switches}pgrep ^napi/").stdout.split()
        self._files = " ".join(f"/proc/{thread}/schedstat" for thread in threads)

    def nanoseconds(self) -> int:
        """Tell how many instructions they have run."""
        return sum(int(line.split()[0]) for line in self._node.run(f"cat {self._files}").stdout.splitlines())


@contextmanager
def taking_turns(core: int = 0) -> Iterator[None]:
    """Put the caller in the threads' queue, where sched_yield() lets them finish all that it has sent."""
    try:
        join_queue(0, core)
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        os.sched_setaffinity(0, CPUS)


def join_queue(thread: int, core: int = 0) -> None:
    """At one real-time priority on one CPU nobody is preempted, so batches are the same however busy the machine is."""
    os.sched_setaffinity(thread, {CPUS[core]})
    try:
        os.sched_setscheduler(thread, os.SCHED_FIFO, os.sched_param(1))
    except PermissionError as error:
        raise LabError("measuring packets needs real-time scheduling, which this machine refuses") from error


def _run_time(thread: int) -> int:
    return int(Path(f"/proc/{thread}/schedstat").read_text().split()[0])


def _give_threads(namespace: Namespace, device: str, cores: int) -> list[int]:
    run([*namespace.prefix, "ethtool", "--offload", device, "tso", "off", "gro", "on"])
    before = _threads_of(device)
    settings = {"threaded": "1"}
    if cores > 1:
        # A packet stays on the core that sent it, as with a card that has a queue for each.
        settings |= {f"queues/tx-{core}/xps_cpus": f"{1 << CPUS[core]:x}" for core in range(cores)}
    writes = "".join(f"; echo {value} >/sys/class/net/{device}/{name}" for name, value in settings.items())
    # Each network namespace has a sysfs of its own, and systemd-nspawn has mounted this one read-only.
    run([*namespace.prefix, "sh", "-ec", f"mount -o remount,rw /sys{writes}"])
    # A thread's name does not tell its namespace, and one of another lab's must not be touched.
    new = _threads_of(device) - before
    if len(new) != cores:
        raise LabError(
            f"{len(new)} NAPI threads appeared for {device} in {namespace.name}; run one benchmark at a time"
        )
    # The names end in numbers that rise with the queue's.
    threads = [thread for _, thread in sorted(new)]
    for core, thread in enumerate(threads):
        join_queue(thread, core)
    return threads


def _threads_of(device: str) -> set[tuple[str, int]]:
    # Older kernels cut the name at 15 characters.
    prefix = f"napi/{device}-"[:15]
    listing = run(["ps", "--ppid", "2", "--no-headers", "--format", "pid,comm:32"]).stdout
    return {(name, int(pid)) for pid, name, *_ in map(str.split, listing.splitlines()) if name.startswith(prefix)}
