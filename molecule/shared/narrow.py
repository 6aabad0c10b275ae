"""Links with a small MTU, and what is too big for them."""

from contextlib import contextmanager, suppress

LARGE = "x" * 4000


@contextmanager
def mtu(lab, size, *links):
    def resize(size):
        for host, device in links:
            lab[host].run(f"ip link set {device} mtu {size}")

    resize(size)
    try:
        yield
    finally:
        resize(1500)


def forget_path_mtus(lab, *hosts):
    for host in hosts:
        lab[host].run("ip -4 route flush cache; ip -6 route flush cache")


def ask_until_answered(flow, text):
    """The first datagram that is too big only teaches its sender the path."""
    patience = flow.socket.gettimeout()
    flow.socket.settimeout(patience / 20)
    for _ in range(5):
        with suppress(OSError):
            return flow.ask(text)
    flow.socket.settimeout(patience)
    return flow.ask(text)
