"""What ./demo runs: the example inventory on a small lab, and a count of who answers."""

import sys
from collections import Counter

from lab import Description, Lab, LabError
from lab.client import Client
from lab.site import CHECKOUT, Site

_INVENTORY = "examples/inventory"
_REQUESTS = 200
_BAR = 40


def _heading(text: str) -> None:
    print(f"\n==> {text}", flush=True)


def _show_hosts(lab: Lab) -> None:
    print(f"    Lab {lab.name}, with no link to this machine's network:")
    for node in lab.nodes.values():
        print(f"    {node.name:8}{'  '.join(str(address) for leg in node.interfaces for address in leg.addresses)}")


def _show_traffic(lab: Lab, site: Site) -> None:
    inventory = site.inventory()
    farm = inventory.farms["web"]
    vip, port = farm["vips"][0], farm["ports"][0]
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


def _demonstrate() -> None:
    _heading("Building a lab in network namespaces")
    with Lab.temporary("demo", Description.load(CHECKOUT / "lab/demo.yml")) as lab:
        _show_hosts(lab)
        _heading(f"ansible-playbook -i {_INVENTORY} site.yml")
        site = Site(lab, CHECKOUT / _INVENTORY)
        site.run(show=True)
        _show_traffic(lab, site)
    _heading("The lab is removed")


if __name__ == "__main__":
    try:
        _demonstrate()
    except LabError as failure:
        sys.exit(f"demo: {failure}")
    except KeyboardInterrupt:
        _heading("Interrupted; the lab is removed")
        sys.exit(130)
