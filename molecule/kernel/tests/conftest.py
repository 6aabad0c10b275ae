import pytest

from lab.client import Client


@pytest.fixture(scope="session")
def client(lab):
    """One with the patience that emulated hosts need."""
    return Client(lab["client"], timeout=15)
