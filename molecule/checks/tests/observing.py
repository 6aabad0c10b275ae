"""What clients and operators see of the farms."""

import json
import time

from farms import FARMS
from lab.client import Client
from lab.process import wait_for
from stage import backends_of

EVERYONE = {"web1", "web2", "web3"}
AGENT = "nftfarm-agent"


def services(*names):
    """Address, port and protocol of these farms of the scenario, or of all, in both families."""
    farms = [FARMS[name] for name in names or FARMS]
    return [(address, farm.ports[0], farm.protocols[0]) for farm in farms for address in farm.vips.values()]


def serving(stage, service, count=30):
    """Who answers new flows, or the error of the first that fails. It gives up before a SYN is repeated."""
    ports = stage.new_ports(count)
    try:
        return backends_of(Client(stage["client"], timeout=0.9).ask_from(ports, *service))
    except OSError as error:
        return repr(error)


def assert_served_by(stage, backends, wanted=None):
    found = {service: serving(stage, service, 45) for service in wanted or services()}
    wrong = {service: outcome for service, outcome in found.items() if outcome != backends}
    assert not wrong, f"not served by {sorted(backends)}: {wrong}"


def status(stage):
    """Each farm's backends, one entry for each family."""
    farms = json.loads(stage["lb1"].run("nftfarm status --json").stdout)["farms"]
    return {farm["name"]: farm["backends"] for farm in farms}


def wait_for_shares(stage, backends, *farms):
    """Until the kernel's tables give new flows to just these."""

    def is_so():
        pools = [pool for name, pool in status(stage).items() if name in (farms or FARMS)]
        is_met = all(bool(entry["share"]) == (entry["name"] in backends) for pool in pools for entry in pool)
        time.sleep(0.4)  # spares the CPU, and lets the agent end the learning of datagram flows
        return is_met

    wait_for(is_so, f"{sorted(backends)} to serve", timeout=40)


def journal(stage, since=0):
    return stage["lb1"].run(f"journalctl --identifier=nftfarm --output=cat --since=@{since:.6f}").stdout


def agent_property(stage, name):
    return stage["lb1"].run(f"systemctl show --value --property={name} {AGENT}").stdout.strip()
