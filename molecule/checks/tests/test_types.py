"""Every type of check and its options, each as a farm of its own on one backend."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from statistics import mean

import pytest
from observing import journal, serving, status, wait_for_shares
from specimens import (
    CLOSED,
    DNS,
    DRIPPING,
    ENDLESS,
    HTTP,
    HTTPS,
    MUTE,
    MUTUAL_TLS,
    NAME,
    REDIS,
    SILENT_UDP,
    SMTP,
    SMTPS,
    Specimens,
)

from lab.process import wait_for
from stage import backends_of, farm, staged, vip, vips

CA_FILE = "/etc/ssl/shop.pem"
HELO = [{"expect": 220}, {"send": "HELO lb\r\n", "expect": "250"}]
TOLD = '[ "$NFTFARM_FARM $NFTFARM_BACKEND $NFTFARM_PORT $(id -un)" = "script web1 80 nobody" ]'


def check(kind, port=None, **options):
    return {"type": kind} | ({"port": port} if port else {}) | options


PASSING = {
    "icmp": "icmp",
    "tcp": check("tcp", MUTE),
    "udp_answer": check("udp", 53, send="marco", expect="marco"),
    "udp_bytes": check("udp", 53, send={"hex": "61 62"}, expect={"hex": "6162"}),
    "udp_silent": check("udp", SILENT_UDP),
    "http": check("http", HTTP, path="/asked", host=NAME, method="head", headers={"x-token": "a b"}),
    "http_redirect": check("http", HTTP, path="/moved"),
    "http_status": check("http", HTTP, path="/busy", status=["2xx", 503]),
    "http_body": check("http", HTTP, body="ready"),
    "http_chunks": check("http", HTTP, path="/chunked", body="ready"),
    "http_hints": check("http", HTTP, path="/hints"),
    "http_long": check("http", ENDLESS),
    "https": check("https", HTTPS),
    "https_sni": check("https", HTTPS, path="/named", sni=NAME, ca_file=CA_FILE),
    "https_host": check("https", HTTPS, host=f"{NAME}:443", ca_file=CA_FILE),
    "dns": check("dns", DNS),
    "dns_answer": check("dns", DNS, name=NAME, answer="192.0.2.80"),
    "dns_rcode": check("dns", DNS, name=NAME, record="mx", rcode="nxdomain"),
    "smtp": check("banner", SMTP, dialog=HELO),
    "smtps": check("banner", SMTPS, expect=220, tls=True, sni=NAME, ca_file=CA_FILE),
    "redis": check("banner", REDIS, send="PING\r\n", expect="+PONG"),
    "script": check("script", command=["sh", "-c", TOLD]),
    "script_user": check("script", command=["sh", "-c", "[ $(id -un) = admin ]"], user="admin"),
    "script_text": check("script", command="test '$(id);x' = '$(id);x'"),
    "several": ["icmp", check("http", HTTP)],
    "elsewhere": check("tcp", 22, address="10.0.0.2"),
    "none": "none",
}
FAILING = {
    "icmp_nobody": (check("icmp", address="10.0.1.99"), "icmp: no answer within 0.8 s"),
    "tcp_closed": (check("tcp", CLOSED), f"tcp port {CLOSED}: connection refused"),
    "udp_closed": (check("udp", CLOSED), "port unreachable"),
    "udp_wrong": (check("udp", 53, send="marco", expect="polo"), "expected 'polo', got '{"),
    "udp_mute": (check("udp", SILENT_UDP, send="marco", expect="polo"), "no answer within 0.8 s"),
    "http_busy": (check("http", HTTP, path="/busy"), "status 503 for /busy"),
    "http_strict": (check("http", HTTP, path="/moved", status=200), "status 302"),
    "http_lacking": (check("http", HTTP, body="steady"), "the body of / lacks 'steady'"),
    "http_mute": (check("http", MUTE), "no answer within 2 s"),
    "http_endless": (check("http", ENDLESS, body="ready"), "lacks 'ready'"),
    "http_dripping": (check("http", DRIPPING, body="ready", timeout="500ms"), "no answer within 0.5 s"),
    "http_other": (check("http", SMTP), "expected 'HTTP/', got '220 mail"),
    "https_plain": (check("https", SMTP), "TLS: "),
    "https_untrusted": (check("https", HTTPS, sni=NAME, verify=True), "certificate: self-signed"),
    "https_misnamed": (check("https", HTTPS, sni="other.example", ca_file=CA_FILE), "certificate: Hostname mismatch"),
    "https_unknown": (check("https", HTTPS, sni="no"), "UNRECOGNIZED_NAME"),
    "https_mutual": (check("https", MUTUAL_TLS), "CERTIFICATE_REQUIRED"),
    "https_no_file": (check("https", HTTPS, ca_file="/etc/none.pem"), "cannot load /etc/none.pem on the balancer"),
    "dns_unknown": (check("dns", DNS, name="other.example"), "NXDOMAIN for other.example"),
    "dns_wrong": (check("dns", DNS, name=NAME, answer="192.0.2.81"), "expected 192.0.2.81, got 192.0.2.80"),
    "dns_other": (check("dns", 53), "the answer is not"),
    "banner_wrong": (check("banner", REDIS, send="PONG\r\n", expect="+PONG"), r"got '-ERR \x1b[2J"),
    "banner_mute": (check("banner", MUTE, expect=220, timeout=0.5), "no answer within 0.5 s"),
    "banner_endless": (check("banner", ENDLESS, expect="250"), "expected '250', got 'HTTP"),
    "script_fails": (check("script", command=["sh", "-c", "echo lagging; exit 3"]), "exit status 3: lagging"),
    "script_missing": (check("script", command="/no/such"), "cannot run /no/such as nobody"),
    "script_hangs": (check("script", command=["sh", "-c", "sleep 777 & sleep 777"], timeout=0.5), "no answer"),
    "script_babbles": (check("script", command="yes", timeout=0.1, interval=5, fall=1), "no answer"),
    "one_of_several": (["icmp", check("tcp", CLOSED)], "connection refused"),
    "external": ("external", "no result yet"),
}
CHECKS = PASSING | {name: given for name, (given, _) in FAILING.items()}
CHECKS |= {f"shared_{number}": check("http", HTTP, path="/shared", interval=0.5) for number in range(3)}
PORTS = {name: 1000 + index for index, name in enumerate(CHECKS)}
# These go through the VIP, on the port that the farm serves.
DIRECT = {
    f"{topology}_{name}": (topology, settings)
    for topology in ("dsr", "l3dr")
    for name, settings in {
        "https": {"ports": [80, HTTPS], "check": check("https", HTTPS, sni=NAME, ca_file=CA_FILE)},
        "dns": {"ports": [80, DNS], "protocols": ["tcp", "udp"], "check": check("dns", DNS)},
        "icmp": {"check": "icmp"},
    }.items()
}
RHYTHM = check("http", HTTP, path="/rhythm", interval=0.2, rise=3, fall=4)


@pytest.fixture(scope="module")
def specimens(tmp_path_factory):
    return Specimens(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def stage(specimens):
    with staged("web1") as stage, specimens.serving_on(stage["web1"]):
        stage["lb1"].run(f"mkdir -p /etc/ssl; cat > {CA_FILE}", stdin=specimens.certificate.read_text())
        farms = {
            name: farm(100, "snat", "web", ports=PORTS[name], backend_port=80, check=given)
            for name, given in CHECKS.items()
        }
        for index, (name, (topology, settings)) in enumerate(DIRECT.items()):
            farms[name] = farm(110 + index, topology, "web", **settings)
        farms["rhythm"] = farm(101, "snat", "web", vips=vip(101, 4), check=RHYTHM)
        stage.describe({"balancers": ["lb1"], "web": ["web1"]}, farms)
        stage.run()
        yield stage


@pytest.fixture(scope="module")
def at_return(stage):
    """Who serves each farm at the moment when the playbook has returned."""
    return {name: [serving(stage, (address, port), 1) for address in vips(100)] for name, port in PORTS.items()}


@pytest.fixture(scope="module")
def verdicts(stage, at_return):
    return status(stage)


@pytest.mark.parametrize("name", PASSING)
def test_a_backend_that_passes_serves(at_return, verdicts, name):
    assert at_return[name] == [{"web1"}] * 2, verdicts[name]


@pytest.mark.parametrize("name", FAILING)
def test_a_backend_that_fails_gets_nothing_and_the_status_says_why(at_return, verdicts, name):
    assert all("ConnectionRefusedError" in outcome for outcome in at_return[name])
    for entry in verdicts[name]:
        assert FAILING[name][1] in entry["reason"]


@pytest.mark.parametrize("name", DIRECT)
def test_checks_of_any_type_pass_through_the_vip(stage, verdicts, name):
    for address in vips(110 + list(DIRECT).index(name)):
        assert serving(stage, (address, 80), 1) == {"web1"}, verdicts[name]


def test_a_request_is_sent_as_it_was_written(stage, specimens):
    lines = specimens.requests["/asked"][0][1].splitlines()
    assert {"HEAD /asked HTTP/1.1", f"Host: {NAME}", "X-Token: a b"} <= set(lines)
    assert f"Host: {NAME}" in specimens.requests["/named"][0][1].splitlines()


def test_an_outside_monitor_lets_a_backend_in_and_takes_it_out(stage, at_return):
    service = (vip(100, 6), PORTS["external"])
    stage["lb1"].run("nftfarm health external web1 up")
    assert serving(stage, service) == {"web1"}
    stage["lb1"].run("nftfarm health external web1 down")
    assert "ConnectionRefusedError" in serving(stage, service)


def test_it_takes_fall_failures_in_a_row_to_leave_and_rise_passes_to_return(stage, specimens):
    def transitions_after(results):
        began, specimens.scripts["/rhythm"] = time.time(), list(results)
        wait_for(lambda: not specimens.scripts["/rhythm"], "the probes")
        wait_for_shares(stage, {"web1"}, "rhythm")
        time.sleep(1)
        return [line.split()[6] for line in journal(stage, began).splitlines() if "rhythm (IPv4): web1" in line]

    assert transitions_after([False, False, False, True] * 2) == []
    assert transitions_after([False] * 4 + [True, True] + [False] * 4) == ["down:", "up:"]


def test_farms_share_one_probe_whose_interval_has_jitter(stage, specimens):
    def gaps():
        times = [when for when, head in specimens.requests["/shared"] if "Host: 10.0.1.11" in head]
        return [later - earlier for earlier, later in pairwise(times)]

    # A busy machine stretches gaps, so the test waits for enough that are a little short of the interval.
    wait_for(lambda: sum(0.44 < gap < 0.49 for gap in gaps()) >= 10, "probes that come early", timeout=120)
    assert mean(gaps()) > 0.44


def test_a_script_that_hangs_leaves_no_process_behind(stage):
    # Two for each family may be within their time.
    assert int(stage["lb1"].run("pgrep --count --exact sleep", check=False).stdout) <= 4


def test_a_ca_file_that_is_replaced_is_read_again(stage, tmp_path):
    stage["lb1"].run(f"cat > {CA_FILE}", stdin=Specimens(tmp_path).certificate.read_text())
    wait_for_shares(stage, set(), "https_sni")
    assert not stage.serves(vip(100, 4), PORTS["https_sni"])


def test_a_new_backend_waits_for_its_first_result_and_a_first_table_starts_no_handover(stage, tmp_path):
    slow = check("http", HTTP, path="/slow", timeout=10, interval=60)
    pool = [{"address": stage["web1"].address()}]
    stage.describe({"balancers": ["lb1"], "web": ["web1"]}, {})
    stage.define(growing=farm(103, "snat", vips=vip(103, 4), backends=pool))
    stage.run()

    pool.append({"address": stage["aside"].address()})
    stage.inventory.farms["growing"]["check"] = slow
    # One of these is judged at once, and the other seconds later.
    uneven = check("script", command=["sh", "-c", "[ $NFTFARM_PORT = 8081 ] || sleep 2"])
    both = [stage.unmanaged("web1", name=f"port{port}", port=port) for port in (8081, 8082)]
    stage.define(fresh=farm(104, "stateless_nat", backends=both, check=uneven))
    with (
        Specimens(tmp_path).serving_on(stage["aside"]) as late,
        stage.client.load(vip(103, 4), 80) as load,
        ThreadPoolExecutor() as background,
    ):
        run = background.submit(stage.run)
        wait_for(lambda: late.requests["/slow"] or run.done(), "the first probe")
        earlier = len(load.answers)
        time.sleep(2)
        meanwhile = load.answers[earlier:]
        run.result()
        assert backends_of(stage.ask(vip(103, 4))) == {"web1", "aside"}
    assert (load.failures, backends_of(meanwhile)) == ([], {"web1"})
    assert {answer.port for answer in stage.ask(vip(104, 6))} == {8081, 8082}
    (fresh,) = json.loads(stage["lb1"].run("nftfarm status fresh --json").stdout)["farms"]
    assert fresh["in_handover"] == {"IPv4": 0, "IPv6": 0}
