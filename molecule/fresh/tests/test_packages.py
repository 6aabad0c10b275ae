import pytest


@pytest.mark.parametrize("package", ["iproute2", "nftables", "python3-nftables"])
def test_the_run_installed_what_the_balancer_lacked(host, package):
    balancer = host("lb1")
    assert balancer.package(package).is_installed
    # The log of the image's own build is not kept, so this install happened in the lab.
    assert balancer.file("/var/log/dpkg.log").contains(f" install {package}:")
