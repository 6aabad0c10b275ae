"""Segments and cables. Each segment is a bridge in the controller's namespace, which has no other link."""

from collections.abc import Iterable
from pathlib import Path

from lab.description import CONTROLLER_NUMBER, Description, Host, Interface
from lab.namespace import Namespace
from lab.process import run


def build_segments(controller: Namespace, description: Description) -> None:
    """Make the bridges. The controller has an address on each, so SSH depends on no router or balancer."""
    controller.create()
    controller.set_sysctls({"net.ipv4.conf.all.arp_ignore": 1})
    # Where br_netfilter is loaded, a bridge would inspect packets instead of just switching them.
    if Path("/proc/sys/net/bridge").exists():
        controller.set_sysctls({f"net.bridge.bridge-nf-call-{kind}tables": 0 for kind in ("arp", "ip", "ip6")})
    for segment in description.segments:
        bridge = description.interface(f"br-{segment}", segment, CONTROLLER_NUMBER)
        controller.ip([f"link add {bridge.name} type bridge mcast_snooping 0"])
        _configure(controller, bridge)


def plug_in(controller: Namespace, namespace: Namespace, description: Description, name: str) -> None:
    """Give a host's new namespace the network that the host has at boot."""
    for interface in description.interfaces(name):
        cable = f"link add {interface.port} type veth peer name {interface.name} netns {namespace.name}"
        controller.ip([cable, *joining(interface.port, interface.segment)])
        _configure(namespace, interface)
    namespace.ip(routing(description, name))
    namespace.set_sysctls(sysctls(description.hosts[name]))


def unplug(controller: Namespace, ports: Iterable[str]) -> None:
    """Remove a host's cables at once. With its namespace they would go only when its last socket is closed."""
    for port in ports:
        # A test may have deleted the interface already.
        run([*controller.prefix, "ip", "link", "delete", port], check=False)


def joining(port: str, segment: str) -> list[str]:
    """Give the ip commands that put a port on its segment."""
    return [f"link set {port} addrgenmode none", f"link set {port} master br-{segment} up"]


def addressing(interface: Interface) -> list[str]:
    """Give the ip commands that bring an interface up."""
    # Only these addresses skip duplicate detection: whatever the product adds meets the kernel's default.
    addresses = [str(address) for address in (interface.link_local, *interface.addresses)]
    return [
        f"link set {interface.device} address {interface.mac} addrgenmode none",
        f"link set {interface.device} up",
        *(f"address add {text} dev {interface.device} {'nodad' if ':' in text else ''}" for text in addresses),
    ]


def routing(description: Description, name: str) -> list[str]:
    """Give the ip commands that add a host's routes."""
    return [f"route add {network} via {gateway}" for network, gateway in description.routes(name)]


def sysctls(host: Host) -> dict[str, int | str]:
    """Give the sysctls that a host boots with."""
    forwarding = {"net.ipv4.ip_forward": 1, "net.ipv6.conf.all.forwarding": 1}
    return {**(forwarding if host.forwarding else {}), **host.sysctls}


def _configure(namespace: Namespace, interface: Interface) -> None:
    # With offload on, veth lets wrong checksums pass.
    run([*namespace.prefix, "ethtool", "--offload", interface.name, "tx", "off", "rx", "off"])
    namespace.ip(addressing(interface))
