"""Times each pool's handover. Its memory is only ever too young, so a restart can prolong one but not cut it short."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from ..host.declared import Pool, pool_id
from ..host.handover import Lapsed, Slot, Table
from ..host.policy import Decision, Lane, Standing
from ..host.pool_maps import lanes_of

# Even a settled pool is looked at now and then, which repairs whatever else has touched it.
SWEEP_SECONDS = 600


@dataclass
class _Times:
    buckets: int = 0
    previous: dict[Slot, float] = field(default_factory=dict)
    strays: dict[Slot, float] = field(default_factory=dict)
    activity: dict[Slot, tuple[int, float]] = field(default_factory=dict)  # the packet count, and since when
    resting: dict[str, float] = field(default_factory=dict)


class HandoverClock:
    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._times: dict[str, _Times] = {}
        self.due: dict[str, float] = {}  # by pool, when to look again
        self.flooded: set[str] = set()  # pools that could not pin a new connection

    def forget(self, name: str) -> None:
        self._times.pop(name, None)
        self.due.pop(name, None)

    def keep_only(self, pool: Pool, table: Table) -> None:
        """A slot that has gone may come back before the next look, and must then be timed anew."""
        times = self._times[pool_id(pool)]
        times.previous = {slot: since for slot, since in times.previous.items() if slot in table.previous}
        times.strays = {slot: since for slot, since in times.strays.items() if slot in table.strays}
        times.activity = {slot: times.activity[slot] for slot in times.strays}

    def __call__(self, pool: Pool, table: Table, decision: Decision, packets: dict[Slot, int]) -> Lapsed:
        name, now = pool_id(pool), self._now()
        times = self._times[name] = _observed(self._times.get(name, _Times()), pool, table, decision, packets, now)
        idle, grace = pool["idle_timeout"], pool["udp_grace"]
        # An unknown flow may now be a new one, so sending it to the previous owner would break it.
        learning = {Lane.CONNECTIONS: 0 if name in self.flooded else idle, Lane.DATAGRAMS: grace}
        self.flooded.discard(name)
        previous = {slot: since + learning[slot.lane] for slot, since in times.previous.items()}
        strays = {
            slot: times.activity[slot][1] + idle
            if slot.lane is Lane.CONNECTIONS
            else min(since + max(idle, grace), times.activity[slot][1] + pool["udp_idle"])
            for slot, since in times.strays.items()
        }
        resting = {key: since + grace for key, since in times.resting.items()}
        lapsed = Lapsed(
            strays={slot for slot, end in strays.items() if end <= now},
            previous={slot for slot, end in previous.items() if end <= now},
            resting={key for key, end in resting.items() if end <= now},
        )
        times.resting.update(dict.fromkeys(lapsed.resting, math.inf))
        ends = [end for end in (*previous.values(), *strays.values(), *resting.values()) if end > now]
        # Activity is only seen by looking, and is dated to the look.
        self.due[name] = min([now + (idle / 8 if strays else SWEEP_SECONDS), *ends])
        return lapsed


def _observed(
    old: _Times, pool: Pool, table: Table, decision: Decision, packets: dict[Slot, int], now: float
) -> _Times:
    counts = {slot: packets.get(slot, 0) for slot in table.strays}
    has_datagrams = Lane.DATAGRAMS in lanes_of(pool)
    if old.buckets != table.size:
        old = _Times(resting=old.resting)  # the same numbers now stand for other buckets
    return _Times(
        buckets=table.size,
        previous={slot: old.previous.get(slot, now) for slot in table.previous},
        strays={slot: old.strays.get(slot, now) for slot in table.strays},
        activity={
            slot: old.activity[slot] if slot in old.activity and old.activity[slot][0] == count else (count, now)
            for slot, count in counts.items()
        },
        resting={
            key: old.resting.get(key, now)
            for key, standing in decision.standings.items()
            if has_datagrams and standing is Standing.RESTING
        },
    )
