"""What ./demo runs: the example inventory on a small lab, a count of who answers, a crash and a drain."""

import json
import sys
import time
from collections import Counter
from textwrap import indent

from lab import Description, Lab, LabError
from lab.client import Client, Flow
from lab.process import wait_for
from lab.site import CHECKOUT, Site

_INVENTORY = "examples/web"
_REQUESTS = 200
_STREAMS = 60
_BAR = 40
_KILLED, _DRAINED = "web3", "web1"


def _heading(text: str) -> None:
    print(f"\n==> {text}", flush=True)


def _show_hosts(lab: Lab) -> None:
    print(f"    Lab {lab.name}, with no link to this machine's network:")
    for node in lab.nodes.values():
        print(f"    {node.name:8}{'  '.join(str(address) for leg in node.interfaces for address in leg.addresses)}")


def _show_traffic(lab: Lab, site: Site, vip: str, port: int) -> None:
    inventory = site.inventory()
    _heading(f"Opening {_REQUESTS} connections from the client to {vip}:{port}")
    try:
        answers = Client(lab["client"]).ask_from(range(20000, 20000 + _REQUESTS), vip, port)
    except OSError as error:
        raise LabError(f"{vip}:{port} did not answer: {error}") from error
    counts = Counter(answer.backend for answer in answers)
    for backend in inventory.members("web"):
        weight, share = inventory.host(backend).get("lb_weight", 1), counts[backend] / _REQUESTS
        bar = "#" * round(share * _BAR)
        print(f"    {backend:8}weight {weight}  answered {counts[backend]:3}  {share:4.0%}  {bar}")
    print(f"\n    The backends saw the client as {', '.join(sorted({answer.client for answer in answers}))}.")


def _show_command(lab: Lab, command: str) -> None:
    _heading(f"On lb1: {command}")
    print(indent(lab["lb1"].run(command).stdout, "    "), end="")


def _share(lab: Lab, name: str) -> float:
    (farm,) = json.loads(lab["lb1"].run("nftfarm status --json").stdout)["farms"]
    return float(next(backend["share"] for backend in farm["backends"] if backend["name"] == name))


def _backend_of(stream: Flow) -> str | None:
    try:
        return stream.ask().backend
    except OSError:
        return None


def _show_changes(lab: Lab, vip: str, port: int) -> None:
    client = Client(lab["client"])
    with client.hold(_STREAMS, vip, port) as streams:
        before = [stream.ask().backend for stream in streams]
        _heading(f"Holding {_STREAMS} streams, and killing the server on {_KILLED}")
        lab[_KILLED].run("systemctl kill --signal=KILL echo")
        killed_at = time.monotonic()
        wait_for(lambda: not _share(lab, _KILLED), f"{_KILLED} to leave the pool")
        print(f"    Its check took it out of the pool within {time.monotonic() - killed_at:.1f} s.")
        _show_command(lab, f"nftfarm drain web {_DRAINED}")
        alive = Counter(name for name, stream in zip(before, streams, strict=True) if _backend_of(stream) == name)
        new = Counter(answer.backend for answer in client.ask_from(range(21000, 21000 + _STREAMS), vip, port))
        _show_command(lab, "nftfarm status")
    _heading(f"What became of the streams, and of {_STREAMS} new connections")
    for name, count in sorted(Counter(before).items()):
        fate = {_KILLED: "killed", _DRAINED: "drained"}.get(name, "serving")
        print(f"    {name:8}{fate:9}{alive[name]:2} of {count:2} streams alive  {new[name]:2} new")


def _demonstrate() -> None:
    _heading("Building a lab in network namespaces")
    with Lab.temporary("demo", Description.load(CHECKOUT / "lab/demo.yml")) as lab:
        _show_hosts(lab)
        _heading(f"ansible-playbook -i {_INVENTORY} site.yml")
        site = Site(lab, CHECKOUT / _INVENTORY)
        site.run(show=True)
        farm = site.inventory().farms["web"]
        _show_traffic(lab, site, farm["vips"][0], farm["ports"][0])
        _show_changes(lab, farm["vips"][0], farm["ports"][0])
    _heading("The lab is removed")


if __name__ == "__main__":
    try:
        _demonstrate()
    except LabError as failure:
        sys.exit(f"demo: {failure}")
    except KeyboardInterrupt:
        _heading("Interrupted; the lab is removed")
        sys.exit(130)
