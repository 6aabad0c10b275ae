"""Fixtures of every scenario. Molecule names the lab and the scenario in the environment."""

import os

import pytest
from testinfra.backend.base import BaseBackend
from testinfra.host import Host

from farms import INVENTORY
from lab import Lab
from lab.client import Client
from lab.site import Site


class LabBackend(BaseBackend):
    """testinfra's own SSH backends would look for the lab's addresses on the machine's network."""

    NAME = "lab"

    def __init__(self, node):
        super().__init__(node.name)
        self.node = node

    def run(self, command, *args, **kwargs):
        command = self.get_command(command, *args)
        result = self.node.run(command, check=False)
        return self.result(result.returncode, self.encode(command), result.stdout, result.stderr)


@pytest.fixture(scope="session")
def lab():
    return Lab.attach(os.environ["LAB_NAME"])


@pytest.fixture(scope="session")
def client(lab):
    return Client(lab["client"])


@pytest.fixture(scope="session")
def host(lab):
    """host("lb1") is that host for testinfra."""
    return lambda name: Host(LabBackend(lab[name]))


@pytest.fixture
def site(lab):
    """Runs site.yml. After a test that applied something else, the scenario's own inventory is applied again."""
    site = Site(lab, INVENTORY)
    yield site
    if site.diverged:
        site.run()


def _modules_on_the_lab(items):
    return {item.module for item in items if "lab" in item.fixturenames}


def pytest_collection_modifyitems(items):
    """Modules that build labs of their own go last."""
    first = _modules_on_the_lab(items)
    items.sort(key=lambda item: item.module not in first)


@pytest.fixture(scope="module", autouse=True)
def _switch_off_the_unused_lab(request):
    """Under ./test it is about to be destroyed, and its checks would cost a fifth of a core until then."""
    if "NFTFARM_LAB" in os.environ and request.module not in _modules_on_the_lab(request.session.items):
        for node in Lab.attach(os.environ["LAB_NAME"]).nodes.values():
            node.kill()
