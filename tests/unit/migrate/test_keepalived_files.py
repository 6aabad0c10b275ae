"""keepalived.conf as people write it, and as they break it."""

import pytest
from converted import Converted, refusal, service

CLEAN = """\
virtual_server 10.0.0.100 80 {
    lb_algo wrr
    lb_kind NAT
    protocol TCP
    real_server 10.0.1.11 8080 {
        weight 3
        HTTP_GET {
            url {
                path /up
                status_code 204
            }
            retry 2
        }
    }
}
"""
SPELLINGS = {
    "Windows": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "a comment in Latin-1": b"! r\xe9partiteur\n" + CLEAN.encode(),
    "comments with braces and quotes": CLEAN.replace("wrr", 'wrr ! { "').replace("weight 3", "weight 3# }"),
    "braces without spaces": CLEAN.replace(" {", "{"),
    "braces on their own lines": CLEAN.replace(" {", "\n# why\n{"),
    "tabs": CLEAN.replace(" ", "\t"),
    "one line": " ".join(CLEAN.split()),
    "new and old names": CLEAN.replace("lb_algo", "lvs_sched").replace("lb_kind", "lvs_method"),
    "the old name of retry": CLEAN.replace("retry", "nb_get_retry"),
    "lower case": CLEAN.replace("TCP", "tcp").replace("NAT", "nat"),
    "ports by name": CLEAN.replace(" 80 ", " http ").replace("8080", "http-alt"),
    "quotes": CLEAN.replace("/up", '"/up"'),
    "a continued line": CLEAN.replace("lb_algo ", "lb_algo \\\n"),
    "parameters": "$NET=10.0.1\n$W=3\n" + CLEAN.replace("10.0.1", "${NET}").replace("weight 3", "weight $W"),
    "a setting given twice": CLEAN.replace("weight 3", "weight 9\nweight 3"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_farm(spelling):
    result = Converted(SPELLINGS[spelling])
    assert result.farm == {
        "vips": ["10.0.0.100"],
        "ports": [80],
        "topology": "dnat",
        "scheduler": "round_robin",
        "backend_port": 8080,
        "check": {"type": "http", "path": "/up", "status": 204, "interval": 60, "timeout": 5, "fall": 3, "rise": 1},
        "on_down": "cut",
        "backends": [{"address": "10.0.1.11", "weight": 3}],
    }
    assert ": unsupported:" not in result.report


@pytest.mark.parametrize("pattern", ["conf.d/*.conf", "/etc/keepalived/conf.d/*.conf", "conf.d/{a,b}.conf"])
def test_includes_are_read_from_beside_the_file(pattern):
    beside = {"conf.d/a.conf": service(), "conf.d/b.conf": "include c.inc", "conf.d/c.inc": service(head="10.0.0.9 25")}
    result = Converted(f"include {pattern}\n", beside)
    assert result.farms.keys() == {"http", "smtp"}
    assert "conf.d/c.inc:1: kept: virtual_server 10.0.0.9 25" in result.report


def test_a_missing_include_is_reported_and_stops_nothing():
    result = Converted("include gone.conf\n" + service())
    assert result.verdict("include").startswith("unsupported: no such file")
    assert "old.conf:1 includes" in result.tasks


def test_loops_are_unrolled():
    result = Converted(service("~SEQ(N, 11, 13) real_server 10.0.1.${N} 80 { }", addresses=()))
    assert result.farm["backends"] == ["10.0.1.11", "10.0.1.12", "10.0.1.13"]


def test_conditional_lines_follow_the_config_id():
    text = service("@main persistence_timeout 7;@^main persistence_timeout 9")
    assert Converted(text, config_id="main").farm["persistence"] == {"timeout": 7}
    assert Converted(text, config_id="spare").farm["persistence"] == {"timeout": 9}
    assert "config_id=NAME" in Converted(text).tasks


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN[:-2], "old.conf, line 1: the block that begins here is not closed"),
        (CLEAN + "}\n", "old.conf, line 16: this } closes no block"),
        (CLEAN.replace("/up", '"/up'), "old.conf, line 9: a quotation is not closed"),
        ("# template\n{% for x in y %}\n", "old.conf, line 2: this { follows no keyword; if the file is a template"),
        ("\ninclude old.conf\n", "old.conf, line 2: old.conf includes itself"),
        ("$A=$A\n$A\n", "old.conf, line 2: the line is too long, or a parameter refers to itself"),
        ("~SEQ(N, one) x\n", "old.conf, line 1: ~SEQ is malformed"),
        ("a {\n" * 30 + "}\n" * 30, "old.conf, line 21: blocks are nested more than 20 deep"),
        (CLEAN.encode("utf-16"), "is binary or UTF-16; save it as UTF-8"),
        ("", "holds no virtual_server"),
        ("frontend web\n  bind :80\n", "holds no virtual_server"),
        (CLEAN.replace("10.0.0.100", "10.0.0.300"), "old.conf:1: unsupported: virtual_server 10.0.0.300 80"),
    ],
)
def test_a_broken_file_gets_its_line_and_cause(text, message):
    assert message in refusal(text)


def test_a_fault_in_an_included_file_names_that_file():
    assert refusal("include more.conf", {"more.conf": "\n}"}).startswith("more.conf, line 2:")


def test_passwords_reach_no_file():
    instance = "vrrp_instance a {\nauthentication {\nauth_pass hunter2\nauth_pass\nhunter2\n}\n}\n"
    result = Converted(instance + "SSL {\npassword hunter2\n}\n" + service("unheard_of hunter2"))
    assert result.verdict("auth_pass").startswith("unsupported")
    assert "hunter2" not in "".join(result.files.values())
