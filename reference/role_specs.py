"""The roles' argument_specs.yml, from which ansible-doc describes them."""

import re

import yaml

from ansible_collections.nftfarm.lb.plugins.plugin_utils.inventory.settings import Key
from reference.variables import BY_ROLE, FARM, NOTICE
from reference.words import sentences, values_of, without_links

_OPENINGS = {
    "balancer": (
        "Make a host serve the inventory's farms",
        "Reads every C(lb_farm_NAME) variable, loads the rules, holds the VIPs and installs the agent.",
    ),
    "backend": (
        "Prepare a host for the farms that it is a backend of",
        "Gives it the VIPs, sysctls, rules and tunnels that its farms' topologies need, and checks its routes.",
    ),
}


class _Indenting(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:  # noqa: ARG002
        super().increase_indent(flow, indentless=False)


def text(role: str) -> str:
    options = {name: _option(key) for name, key in BY_ROLE[role].items()}
    if role == "balancer":
        keys = {name: _option(key) for name, key in FARM.keys.items()}
        options = {"lb_farm_NAME": {"description": "One for each farm.", "type": "dict", "options": keys}, **options}
    summary, description = _OPENINGS[role]
    main = {
        "short_description": summary,
        "description": [description, "It needs root. C(docs/reference.md) also has the keys of each mapping."],
        "options": options,
    }
    specs = yaml.dump({"argument_specs": {"main": main}}, Dumper=_Indenting, sort_keys=False, width=100)
    return f"---\n# {NOTICE}\n{specs}"


def _option(key: Key) -> dict[str, object]:
    """Of any type, since the role validates its variables itself, all at once."""
    lines = [*sentences(key), f"Takes {without_links(values_of(key.parser.shape))}."]
    markup = (re.sub(r"`([^`]+)`", r"C(\1)", line) for line in lines)
    return {"description": " ".join(markup), "type": "raw"} | ({"required": True} if key.required_like else {})
