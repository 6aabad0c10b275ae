"""Runs site.yml as far as it goes without a host, on inventories that a test writes."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent, indent

from ansible.parsing.vault import VaultLib, VaultSecret

from lab.cores import ansible
from lab.site import CHECKOUT

PASSWORD = "open sesame"
PLAYBOOK = """
- import_playbook: nftfarm.lb.site
- hosts: all
  gather_facts: false
  tasks: [{declared: {step: write}, run_once: true, tags: validate}]
"""


@dataclass
class Outcome:
    output: str
    # What lb1 would load, or None if the run failed.
    declared: dict | None


def encrypted(text):
    return VaultLib().encrypt(text, VaultSecret(PASSWORD.encode())).decode()


def vaulted(text):
    """As `ansible-vault encrypt_string` prints a value."""
    return "!vault |\n" + indent(encrypted(text), " " * 16)


def validate(directory, files, *arguments, core=None):
    for name, text in (files | {"play.yml": PLAYBOOK, "password": PASSWORD}).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(dedent(text))
    settings = {
        "ANSIBLE_CONFIG": str(CHECKOUT / "ansible.cfg"),
        "ANSIBLE_COLLECTIONS_PATH": str(CHECKOUT / "collections"),
        "ANSIBLE_ACTION_PLUGINS": str(Path(__file__).with_name("action_plugins")),
        "ANSIBLE_HOME": str(directory / ".ansible"),
        "ANSIBLE_NOCOLOR": "true",
    }
    # Without a network, so that a run which did go on to the hosts would reach none.
    result = subprocess.run(
        ["unshare", "--net", *ansible("playbook", core), "play.yml", "--tags=validate", *arguments],
        cwd=directory,
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
        check=False,
    )
    return Outcome(result.stdout, None if result.returncode else json.loads((directory / "declared.json").read_text()))
