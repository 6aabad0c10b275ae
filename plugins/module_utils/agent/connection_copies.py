"""Makes up for what conntrackd leaves undone. It sends only changes of state, and traffic is none."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterable

from ..host import membership, store
from ..host.commands import run
from ..host.declared import Pool
from ..host.errors import HostError

log = logging.getLogger("nftfarm")

# Well within the kernel's timeouts: 300 s for TCP with data in flight, and 30 s for UDP without an answer.
_TCP_SECONDS, _OTHER_SECONDS = 90.0, 20.0
# For the last changes to go out.
_PARTING_SECONDS = 1.0
_CONFIGURATION = store.CONFIG_DIRECTORY / membership.CONFIGURATIONS[membership.CONNTRACK_UNIT]
_SEND_ALL = ("-R",), ("-B",)
_DISOWN = (("-f", "internal"),)


class ConnectionCopies:
    def __init__(self) -> None:
        self._due = 0.0
        self._was_serving = False
        self._worker = threading.Thread()

    def send_all(self) -> None:
        """Including those that came from the balancer that served before."""
        _order(*_SEND_ALL)

    def tend(self, pools: Iterable[Pool], *, serving: bool) -> None:
        """Renew the copies before they time out, or else disown them, lest their end here be sent as news."""
        now = time.monotonic()
        if self._was_serving and not serving:
            self._due = now + _PARTING_SECONDS
        self._was_serving = serving
        if now >= self._due and not self._worker.is_alive():
            self._due = now + min(map(_pause, pools), default=_TCP_SECONDS)
            # A large table takes seconds.
            self._worker = threading.Thread(target=_order, args=_SEND_ALL if serving else _DISOWN, daemon=True)
            self._worker.start()


def _pause(pool: Pool) -> float:
    if pool["topology"] not in ("snat", "dnat"):
        return _TCP_SECONDS
    return min(_TCP_SECONDS if pool["protocols"] == ["tcp"] else _OTHER_SECONDS, max(pool["idle_timeout"] / 3, 1))


def _order(*orders: tuple[str, ...]) -> None:
    try:
        for order in orders if _CONFIGURATION.exists() else ():
            run("conntrackd", "-C", str(_CONFIGURATION), *order, check=False)
    except HostError as error:
        log.warning("%s", error)
