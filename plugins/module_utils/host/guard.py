"""Puts a backend's table back when something flushes the ruleset. It sleeps until nftables changes."""

from __future__ import annotations

import select
import socket
import subprocess
import sys
import time
from contextlib import suppress

from ..nft.kernel import Kernel
from .declared import declared_tables, nothing_declared
from .store import locked, read_declared

_NETLINK_NETFILTER, _NFTABLES_GROUP = 12, 7
# Lets the rest of a firewall's reload pass, and bounds the work on a host whose rules never rest.
_PAUSE_SECONDS = 0.1
_RETRY_SECONDS = 1.0


def main(loader: str) -> None:
    kernel = Kernel()
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, _NETLINK_NETFILTER) as events:
        events.bind((0, 1 << _NFTABLES_GROUP - 1))
        while True:
            with locked():
                missing = declared_tables("backend", read_declared("backend") or nothing_declared()) - kernel.tables()
            if missing:
                print("the table is gone; loading it again", flush=True)
                if subprocess.run(["systemctl", "reload-or-restart", loader], check=False).returncode:
                    time.sleep(_RETRY_SECONDS)
                    continue
            select.select([events], [], [])
            time.sleep(_PAUSE_SECONDS)
            # An overflow is an error too. What is left unread only brings another look.
            with suppress(OSError):
                while events.recv(1):
                    pass


if __name__ == "__main__":
    main(sys.argv[1])
