"""Segments and cables. Each segment is a bridge in the controller's namespace, which has no other link."""

from pathlib import Path

from lab.description import CONTROLLER_NUMBER, Description, Interface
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
    """Give a host the network that it has at boot, in a new namespace."""
    host = description.hosts[name]
    namespace.create()
    for interface in description.interfaces(name):
        controller.ip(
            [
                f"link add {interface.port} type veth peer name {interface.name} netns {namespace.name}",
                f"link set {interface.port} addrgenmode none",
                f"link set {interface.port} master br-{interface.segment} up",
            ]
        )
        _configure(namespace, interface)
    namespace.ip(f"route add {network} via {gateway}" for network, gateway in description.routes(name))
    if host.forwarding:
        namespace.set_sysctls({"net.ipv4.ip_forward": 1, "net.ipv6.conf.all.forwarding": 1})
    namespace.set_sysctls(host.sysctls)


def unplug(controller: Namespace, interfaces: list[Interface]) -> None:
    """Remove a host's cables at once. With its namespace they would go only when its last socket is closed."""
    for interface in interfaces:
        # A test may have deleted the interface already.
        run([*controller.prefix, "ip", "link", "delete", interface.port], check=False)


def _configure(namespace: Namespace, interface: Interface) -> None:
    # With offload on, veth lets wrong checksums pass.
    run([*namespace.prefix, "ethtool", "--offload", interface.name, "tx", "off", "rx", "off"])
    # Only these addresses skip duplicate detection: whatever the product adds meets the kernel's default.
    addresses = [str(address) for address in (interface.link_local, *interface.addresses)]
    namespace.ip(
        [
            f"link set {interface.name} address {interface.mac} addrgenmode none",
            f"link set {interface.name} up",
            *(f"address add {text} dev {interface.name} {'nodad' if ':' in text else ''}" for text in addresses),
        ]
    )
