---
balancers:
  hosts:
    lb1:
      ansible_host: 10.0.0.2
      lb_deny: [192.0.2.66, "2001:db8::66"]
web:
  hosts:
    web1:
      ansible_host: 10.0.1.11
      lb_address: [10.0.1.11, "fd00:1::11"]
      lb_mark: {marked_snat: 0x800, marked_dnat: 0x800, marked_dsr: 0x800, marked_l3dr: 0x800, marked_tunnel: 0x800}
      lb_max_connections: {capped_snat: 3, capped_dnat: 3}
    web2:
      ansible_host: 10.0.1.12
      lb_address: [10.0.1.12, "fd00:1::12"]
      lb_snat_source: {sourced_snat: [10.0.1.203, "fd00:1::203"]}
