"""A balancer may be up before its backends are, and then takes them in as their checks pass."""

from lab.process import wait_for
from stage import backends_of


def wait_until_served(stage, address, port, backends):
    def is_served():
        try:
            return backends_of(stage.ask(address, port, count=30)) == backends
        except OSError:
            return False

    wait_for(is_served, f"{sorted(backends)} to serve {address}", timeout=20)
