---
balancers:
  hosts:
    lb1: {ansible_host: 10.0.0.2}
dns:
  hosts:
    dns1: {ansible_host: 10.0.3.11, lb_address: [10.0.3.11, "fd00:3::11"]}
    dns2: {ansible_host: 10.0.3.12, lb_address: [10.0.3.12, "fd00:3::12"]}
