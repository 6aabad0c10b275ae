"""Keep a lab up between commands: python -m lab --help."""

import argparse
import os
import sys
from fnmatch import fnmatch
from pathlib import Path

from lab import Description, Lab, LabError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m lab", description="Labs of throw-away hosts.")
    actions = parser.add_subparsers(dest="action", required=True)

    def add(action: str, summary: str) -> argparse.ArgumentParser:
        subparser = actions.add_parser(action, help=summary, description=summary)
        subparser.add_argument("name", help="the lab's name")
        return subparser

    actions.add_parser("list", help="name the labs on this machine")
    add("up", "build a lab").add_argument("description", type=Path, help="a file such as lab/demo.yml")
    add("down", "remove a lab, or all that match a pattern")
    add("run", "run a command here, with Ansible led into the lab").add_argument("command", nargs=argparse.REMAINDER)
    shell = add("shell", "run a command, or a shell, on a host")
    shell.add_argument("host")
    shell.add_argument("command", nargs=argparse.REMAINDER)
    for action, summary in (("reboot", "restart hosts"), ("off", "shut hosts down"), ("on", "boot hosts")):
        add(action, summary).add_argument("hosts", nargs="+")
    return parser


def _become(command: list[str], environment: dict[str, str]) -> None:
    try:
        os.execvpe(command[0], command, os.environ | environment)
    except OSError as error:
        raise LabError(f"{command[0]}: {error.strerror}") from error


def _perform(arguments: argparse.Namespace) -> None:
    match arguments.action:
        case "list":
            sys.stdout.writelines(f"{name}\n" for name in Lab.names())
        case "up":
            Lab.up(arguments.name, Description.load(arguments.description))
        case "down":
            for name in Lab.names():
                if fnmatch(name, arguments.name):
                    Lab.attach(name).down()
        case "run":
            _become(arguments.command or ["bash"], Lab.attach(arguments.name).environment)
        case "shell":
            _become([*Lab.attach(arguments.name)[arguments.host].prefix, *(arguments.command or ["bash"])], {})
        case _:
            lab = Lab.attach(arguments.name)
            {"reboot": lab.reboot, "off": lab.power_off, "on": lab.power_on}[arguments.action](*arguments.hosts)


if __name__ == "__main__":
    try:
        _perform(_parser().parse_args())
    except LabError as failure:
        sys.exit(f"lab: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
