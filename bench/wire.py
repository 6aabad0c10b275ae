"""Sending made-up segments, and seeing where they arrive."""

import json
import os
import socket
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from bench.meter import taking_turns
from bench.model import SERVERS
from bench.segment import WINDOW, Segment
from bench.testbed import CLIENT
from lab import Lab

# Half of a veth's ring.
_BURST = 128
# For the balancer's thread and the one that it wakes, twice over, since it may have to ask for a MAC first.
_TURNS = 4
_ETH_P_ALL = 3
_SO_RCVBUFFORCE = 33
_CAPTURE_BYTES = 64 << 20
_PATIENCE_SECONDS = 1.5

# A host's TCP would answer our segments with resets, so they are counted by the MAC that sent them, and dropped.
_SINK = """
table netdev sink {{
  set senders {{ type ether_addr; flags dynamic; }}
  chain {device} {{
    type filter hook ingress device "{device}" priority -500
    tcp window {window} meta pkttype host update @senders {{ ether saddr counter }}
    tcp window {window} drop
  }}
}}
"""


class Arrival(NamedTuple):
    """A segment as a host received it."""

    host: str
    segment: Segment


class Wire:
    """The interfaces of the client and the servers. Close it after use."""

    def __init__(self, lab: Lab) -> None:
        self._nodes = [lab[name] for name in (CLIENT, *SERVERS)]
        self._senders: dict[bytes, socket.socket] = {}
        for node in self._nodes:
            for leg in node.interfaces:
                node.run("nft --file -", stdin=_SINK.format(device=leg.name, window=WINDOW))
                sender = node.namespace.socket(socket.AF_PACKET, socket.SOCK_RAW)
                sender.bind((leg.name, 0))
                self._senders[mac_bytes(leg.mac)] = sender

    def close(self) -> None:
        """Close the sockets, which would keep their namespaces alive."""
        for sender in self._senders.values():
            sender.close()

    def send(self, frames: Sequence[bytes]) -> None:
        """Send each frame from the interface that has its source MAC, and return when all have been handled."""
        with taking_turns():
            for start in range(0, len(frames), _BURST):
                for frame in frames[start : start + _BURST]:
                    self._senders[frame[6:12]].send(frame)
                for _ in range(_TURNS):
                    os.sched_yield()

    def exchange(self, segments: Sequence[Segment]) -> list[Arrival]:
        """Send segments and capture what the hosts get."""
        with ExitStack() as stack:
            taps = {
                node.name: stack.enter_context(
                    node.namespace.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_ETH_P_ALL))
                )
                for node in self._nodes
            }
            for tap in taps.values():
                tap.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _CAPTURE_BYTES)
            self.send([segment.encode() for segment in segments])
            arrivals = list(_captured(taps))
            # A balancer holds packets back while it asks for a neighbour's MAC.
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while len(arrivals) < len(segments) and time.monotonic() < deadline:
                time.sleep(0.05)
                arrivals += _captured(taps)
            return arrivals

    def counts(self) -> Counter[tuple[str, bytes]]:
        """Count the segments so far, by the host that got them and the MAC that sent them."""
        counts: Counter[tuple[str, bytes]] = Counter()
        for node in self._nodes:
            listing = json.loads(node.run("nft --json list set netdev sink senders").stdout)["nftables"]
            for item in listing[-1]["set"].get("elem", []):
                counts[node.name, mac_bytes(item["elem"]["val"])] = item["elem"]["counter"]["packets"]
        return counts


def mac_bytes(mac: str) -> bytes:
    """Give a MAC as it is in a frame."""
    return bytes.fromhex(mac.replace(":", ""))


def _captured(taps: Mapping[str, socket.socket]) -> Iterator[Arrival]:
    for host, tap in taps.items():
        with suppress(BlockingIOError):
            while True:
                frame, (_, _, kind, *_) = tap.recvfrom(2048, socket.MSG_DONTWAIT)
                if kind == socket.PACKET_HOST and (segment := Segment.decode(frame)):
                    yield Arrival(host, segment)
