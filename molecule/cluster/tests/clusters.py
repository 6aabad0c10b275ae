"""The two clusters of the scenario's inventory."""

from stage import vip

PAIR, TRIO = ("lb1", "lb2"), ("lb3", "lb4", "lb5")
GATEWAYS = ("10.0.1.1", "fd00:1::1")
FARMS = ("dsr", "sticky", "snat", "stateless_nat", "dnat")
SERVICES = [(vip(100 + 10 * index, family), 8080 + index) for index in range(len(FARMS)) for family in (4, 6)]
VIP, VIP6 = vip(100, 4), vip(100, 6)
OF_THE_TRIO, BRIEF = ("fd00::150", 8085), ("fd00::151", 8086)
BRIEF_IDLE_SECONDS = 8
