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

_CPU = {max(os.sched_getaffinity(0))}


class Meter:
    """The threads of one host's interfaces."""

    def __init__(self, lab: Lab, node: Node) -> None:
        self._threads = [_give_thread(node.namespace, leg.name) for leg in node.interfaces]
        for leg in node.interfaces:
            _give_thread(lab.controller, leg.port)

    def nanoseconds(self) -> int:
        """Tell how long they have run."""
        return sum(int(Path(f"/proc/{thread}/schedstat").read_text().split()[0]) for thread in self._threads)


@contextmanager
def taking_turns() -> Iterator[None]:
    """Put the caller in the threads' queue, where sched_yield() lets them finish all that it has sent."""
    cpus = os.sched_getaffinity(0)
    try:
        _join_queue(0)
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        os.sched_setaffinity(0, cpus)


def _join_queue(thread: int) -> None:
    """At one real-time priority on one CPU nobody is preempted, so batches are the same however busy the machine is."""
    os.sched_setaffinity(thread, _CPU)
    try:
        os.sched_setscheduler(thread, os.SCHED_FIFO, os.sched_param(1))
    except PermissionError as error:
        raise LabError("measuring packets needs real-time scheduling, which this machine refuses") from error


def _give_thread(namespace: Namespace, device: str) -> int:
    run([*namespace.prefix, "ethtool", "--offload", device, "tso", "off", "gro", "on"])
    before = _threads_of(device)
    # Each network namespace has a sysfs of its own, and systemd-nspawn has mounted this one read-only.
    run([*namespace.prefix, "sh", "-ec", f"mount -o remount,rw /sys; echo 1 >/sys/class/net/{device}/threaded"])
    # A thread's name does not tell its namespace, and one of another lab's must not be touched.
    new = _threads_of(device) - before
    if len(new) != 1:
        raise LabError(
            f"{len(new)} NAPI threads appeared for {device} in {namespace.name}; run one benchmark at a time"
        )
    thread = new.pop()
    _join_queue(thread)
    return thread


def _threads_of(device: str) -> set[int]:
    # Older kernels cut the name at 15 characters.
    prefix = f"napi/{device}-"[:15]
    listing = run(["ps", "--ppid", "2", "--no-headers", "--format", "pid,comm:32"]).stdout
    return {int(pid) for pid, name, *_ in map(str.split, listing.splitlines()) if name.startswith(prefix)}
