"""Every test here runs in a network namespace of its own, against the real kernel."""

import importlib.util
import subprocess
import sys

import pytest
from nft_host import Host, new_namespace


@pytest.fixture(scope="session", autouse=True)
def binding():
    """Borrow the distribution's binding, which no virtualenv has, without the rest of its packages."""
    where = "import nftables; print(nftables.__file__)"
    path = subprocess.run(["/usr/bin/python3", "-c", where], check=True, stdout=subprocess.PIPE, text=True).stdout
    spec = importlib.util.spec_from_file_location("nftables", path.strip())
    sys.modules["nftables"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["nftables"])


@pytest.fixture(autouse=True)
def host(binding):
    with new_namespace():
        yield Host()
