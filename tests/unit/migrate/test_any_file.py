"""What holds for every file: a sound inventory or a clear refusal, and no setting without its line in the report."""

import json
import re
from contextlib import suppress
from random import Random

import pytest
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar, trust_as_template
from converted import SAMPLES, Converted
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.nftfarm.lb.plugins.plugin_utils.migrate.source import MigrationError
from ansible_collections.nftfarm.lb.plugins.plugin_utils.migrate.yaml_text import block

TEXTS = {
    name: (SAMPLES / name).read_text()
    for name in ("keepalived.conf", "conf.d/more.conf", "ipvsadm.rules", "nftlb.json")
}
WORD = re.compile(r'(?<=")[\w.:/,-]+(?=")|(?<!\S)(?!-)[^\s"{}]+(?!\S)')
ODD = ["", "0", "-1", "65536", "9" * 30, "1e9", "nan", "٣", "é", "all", "none", "::", "0.0.0.0", "fd00::9", "{", "a b"]


def damaged(text, dice):
    """The sample with some words replaced, by odd ones or by others of its own, and perhaps a line lost or doubled."""
    for _ in range(dice.randint(1, 2)):
        target, other = dice.choices(list(WORD.finditer(text)), k=2)
        text = text[: target.start()] + dice.choice([other[0], dice.choice(ODD)]) + text[target.end() :]
    lines = text.split("\n")
    index = dice.randrange(len(lines))
    lines[index : index + 1] *= dice.choice([1, 1, 0, 2])
    return "\n".join(lines)


@pytest.mark.parametrize("name", TEXTS)
def test_a_damaged_file_gives_a_sound_inventory_or_a_refusal(name):
    results = []
    for seed in range(60):
        with suppress(MigrationError):
            results.append(Converted(damaged(TEXTS[name], Random(seed))))
    assert len(results) > 10
    for result in results:
        assert {farm.name for farm in result.plan.farms} == result.farms.keys()
        assert all(entry.reason for entry in result.entries if entry.outcome.name != "KEPT")


@pytest.mark.parametrize("name", TEXTS)
def test_every_line_with_a_setting_is_in_the_report(name):
    lines = enumerate(TEXTS[name].split("\n"), 1)
    due = {number for number, line in lines if re.match(r'\s*(?:[-~\w]|\{?".*": ")', line)}
    assert len(due) > 20
    assert due <= {entry.place.line for entry in Converted(TEXTS[name]).entries}


servers = st.dictionaries(st.tuples(st.integers(1, 5), st.integers(8080, 8082)), st.integers(0, 100), min_size=1)


@settings(max_examples=30)
@given(st.dictionaries(st.tuples(st.sampled_from(["tcp", "udp"]), st.integers(1000, 1003)), servers, min_size=1))
def test_the_same_services_in_each_format_give_the_same_pools(services):
    keepalived, ipvsadm, farms = "", "", []
    for (protocol, port), pool in services.items():
        keepalived += f"virtual_server 10.0.0.100 {port} {{\nlb_algo wrr\nprotocol {protocol.upper()}\n"
        ipvsadm += f"-A -{protocol[0]} 10.0.0.100:{port} -s wrr\n"
        farm = {"name": "f", "virtual-addr": "10.0.0.100", "virtual-ports": str(port), "protocol": protocol}
        farms.append(farm | {"name": f"{protocol}{port}", "mode": "dnat", "backends": []})
        for (host, own_port), weight in pool.items():
            keepalived += f"real_server 10.0.1.{host} {own_port} {{\nweight {weight}\n}}\n"
            ipvsadm += f"-a -{protocol[0]} 10.0.0.100:{port} -r 10.0.1.{host}:{own_port} -m -w {weight}\n"
            keys = {"ip-addr": f"10.0.1.{host}", "port": str(own_port), "weight": str(weight), "state": "up"}
            farms[-1]["backends"].append({"name": f"b{host}_{own_port}"} | keys)
        keepalived += "}\n"
    for text in (keepalived, ipvsadm, json.dumps({"farms": farms})):
        assert services == {
            (*farm.protocols, farm.ports[0].first): {
                (int(backend.addresses["ip"][-1]), backend.port): backend.weight for backend in farm.backends
            }
            for farm in Converted(text).plan.farms
        }


pieces = st.sampled_from(["{{ 1 }}", "{% if", "{#", "no", "1:2", "0x1", "~", ": ", " #", "- ", "'", '"', ",", "x" * 70])
texts = st.lists(pieces | st.text(max_size=3), max_size=4).map("".join)


@given(texts)
def test_text_stays_text_when_ansible_reads_it(text):
    variables = {"farm": {"check": {"command": [text, text]}, "backends": [{"name": text, "address": text}]}}
    read = DataLoader().load(trust_as_template("\n".join(block(variables))))
    assert Templar().template(read) == variables
