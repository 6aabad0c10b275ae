"""All that an operator could find changed on a container."""

from lab.node import Node

Snapshot = set[str]

# Logins write to the pruned places. A directory's time is left out, since it moves when a file comes and goes.
# The agent rewrites its verdicts and totals when it likes, so of those files only the names count.
_FILES = r"""
find / /run -xdev \( -path /var/log -o -path /tmp -o -path /var/tmp -o -path /root/.ansible -o -path /usr/share \
    -o -path '/usr/lib/python3*' -o -path /var/lib/systemd -o -path /var/lib/wtmpdb -o -path /var/lib/lastlog \
    -o -name __pycache__ -o -path '/run/*' ! -path '*nftfarm*' \) -prune -o -type d -printf '%p/ %m\n' \
    -o -regex '.*/nftfarm/\.\(health\|totals\)\..*\.new' \
    -o -regex '.*/nftfarm/\(health\|totals\)\..*' -printf '%p %m\n' -o -printf '%p %m %s %T@ %l\n'
"""
_PARTS = {
    "file": _FILES,
    "unit": "systemctl list-units --all --type=service,timer,socket --state=active,failed --plain --no-legend"
    " | awk '!/^(user|ssh)/ {print $1, $3}'",
    "sysctl": "cd /proc/sys/net; grep -rs '' ipv4 ipv6 netfilter/nf_conntrack_tcp_* | grep -v -e fastopen_key",
    "address": "ip -oneline address",
    "route": "for family in -4 -6; do ip $family route show table all; ip $family rule; done",
    # A handle tells a rule that was left alone from one that was made again. Elements that expire are traffic's.
    "nft": "nft --handle --stateless list ruleset"
    " | awk '/^table/ {table = $2 FS $3} /handle/ || !/ timeout [0-9]/ {print table, $0}'",
}


def snapshot(node: Node) -> Snapshot:
    """Give one line a fact, each beginning with its kind: file, unit, sysctl, address, route or nft."""
    return {f"{kind} {line}" for kind, command in _PARTS.items() for line in node.run(command).stdout.splitlines()}
