"""FTP and TFTP between real servers and clients, through farms that name only their ports."""

import ftplib
import io
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from featured import PATIENCE, each, services, source

SIZE = 20_000
SERVERS = f"""
systemctl stop vsftpd tftpd-hpa
yes $(hostname) | head -c {SIZE} | tee /srv/ftp/name >/srv/tftp/name
printf '%s\\n' listen=NO listen_ipv6=YES anonymous_enable=YES pasv_min_port=30002 pasv_max_port=30049 \\
    seccomp_sandbox=NO isolate=NO isolate_network=NO secure_chroot_dir=/var/empty >/etc/ftp.conf
mkdir -p /var/empty
systemctl is-active ftp || systemd-run --unit=ftp vsftpd /etc/ftp.conf
systemctl is-active tftp || systemd-run --unit=tftp in.tftpd --foreground --secure --port-range 30051:30099 /srv/tftp
until ss -Hltn sport 21 | grep -q . && ss -Hlun sport 69 | grep -q .; do sleep 0.1; done
# Until it has had two requests in a row in a family, tftpd may answer from another address than the one asked.
for own in 127.0.0.1 127.0.0.1 ::1 ::1; do tftp $own -c get name /dev/null; done
"""


def content(server):
    return (f"{server}\n" * SIZE)[:SIZE]


def servers_of(farm):
    return ["lb1"] if farm.topology == "local" else ["web1", "web2"]


@pytest.fixture(scope="module", autouse=True)
def file_servers(lab):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: lab[name].run(SERVERS), ("lb1", "web1", "web2")))


def download(node, address, vip, *, believes_the_server):
    body = io.BytesIO()
    with node.namespace.entered(), ftplib.FTP(vip, timeout=PATIENCE, source_address=(address, 0)) as ftp:
        ftp.trust_server_pasv_ipv4_address = believes_the_server
        ftp.login()
        for _ in range(2):
            ftp.retrbinary("RETR name", body.write)
    return body.getvalue().decode()


@each("files", "helped")
def test_passive_ftp_data_follows_the_control_connection(outside, farm, family):
    # Nothing rewrites the address that such a server names, and clients ignore it unless told not to.
    names_the_vip = farm.topology not in ("l3dr", "stateless_nat")
    bodies = {
        download(outside, source(family, number), farm.vips[family], believes_the_server=names_the_vip)
        for number in range(70, 78)
    }
    assert bodies == {content(server) * 2 for server in servers_of(farm)}


@each("files", "helped")
def test_tftp_fetches_a_file_of_many_blocks(outside, farm, family):
    fetch = (
        f"timeout {PATIENCE} tftp -m binary {farm.vips[family]} -c get name /tmp/name && cat /tmp/name && rm /tmp/name"
    )
    assert outside.run(f"for _ in 1 2 3 4; do {fetch}; done").stdout in [content(name) * 4 for name in servers_of(farm)]


def test_the_data_ports_stay_one_interval_in_the_kernel(lab):
    listed = "".join(lab["lb1"].run(f"nft list table {family} nftfarm").stdout for family in ("inet", "netdev"))
    assert listed.count("30000-30100") >= len(services("files"))
    assert not re.search(r"(?<![:\w])30050 ?(?:: goto|,)", listed)
