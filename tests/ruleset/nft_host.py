"""A host for tests: a nameless network namespace, which goes when the test leaves it."""

import ctypes
import json
import os
import re
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from ansible_collections.nftfarm.lb.plugins.module_utils.nft.change import plan_change
from ansible_collections.nftfarm.lb.plugins.module_utils.nft.kernel import Kernel
from ansible_collections.nftfarm.lb.plugins.module_utils.nft.sandbox import compile_ruleset

CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


@contextmanager
def new_namespace():
    """Move this thread, and so the processes that it starts, into a new namespace with lo and eth0."""
    with Path("/proc/thread-self/ns/net").open() as home:
        if LIBC.unshare(CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "these tests need root, to make network namespaces")
        try:
            run("ip", "-batch", "-", stdin="link set lo up\nlink add eth0 type veth peer name peer0\n")
            yield
        finally:
            if LIBC.setns(home.fileno(), CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def run(*command, stdin=None):
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_nft_loads(text):
    """The reference: what `nft -f` makes of a ruleset on an empty host."""
    with new_namespace():
        host = Host()
        host.nft(text)
        return host.contents()


class Host:
    def __init__(self):
        self.kernel = Kernel()

    def plan(self, source, *, skip_absent_devices=False, **options):
        return plan_change(self.kernel, compile_ruleset(source, skip_absent_devices=skip_absent_devices), **options)

    def apply(self, source, **options):
        """Commit a ruleset, and check that a second run would do nothing."""
        change = self.plan(source, **options)
        change.commit(self.kernel)
        again = self.plan(source, **options)
        assert not again.changed, "\n".join(again.diff())
        return change

    def nft(self, text):
        return run("nft", "-f", "-", stdin=text)

    def ip(self, command):
        run("ip", *command.split())

    def listing(self, what="ruleset"):
        """With handles, which show whether an object was replaced."""
        return run("nft", "--handle", "list", *what.split())

    def contents(self):
        """The ruleset without state, and without the order of its declarations."""
        text = re.sub(r" expires \w+", "", run("nft", "--stateless", "list", "ruleset"))
        parts = {}
        for table in re.findall(r"^table .*?^\}", text, re.MULTILINE | re.DOTALL):
            block = re.compile(r"^\t[^\t\n]*\{\n.*?^\t\}", re.MULTILINE | re.DOTALL)
            parts[" ".join(block.sub("", table).split())] = sorted(block.findall(table))
        return parts

    def instructions(self, chain):
        listed = run("nft", "--debug=netlink", "list", "chain", *chain.split())
        return re.findall(r"^  \[.*", listed, re.MULTILINE)

    def json(self):
        return json.loads(run("nft", "--json", "list", "ruleset"))

    def generation(self):
        """The kernel's count of transactions, from NFT_MSG_GETGEN."""
        request = (20).to_bytes(4, "little") + (10 << 8 | 16).to_bytes(2, "little") + b"\1\0" + bytes(12)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12) as netfilter:
            netfilter.send(request)
            return int.from_bytes(netfilter.recv(4096)[24:28], "big")

    def delivers(self, port):
        """Send one 29-byte packet over lo, and say whether it arrived."""
        with socket.socket(type=socket.SOCK_DGRAM) as server, socket.socket(type=socket.SOCK_DGRAM) as client:
            server.bind(("127.0.0.1", port))
            server.settimeout(0.1)
            client.sendto(b"x", ("127.0.0.1", port))
            try:
                return server.recv(1) == b"x"
            except TimeoutError:
                return False
