---
balancers:
  hosts:
    lb1: {ansible_host: 10.0.0.2}
    lb2: {ansible_host: 10.0.0.3}
near:
  hosts:
    near1: {ansible_host: 10.0.0.11, lb_address: [10.0.0.11, "fd00::11"]}
    near2: {ansible_host: 10.0.0.12, lb_address: [10.0.0.12, "fd00::12"]}
    near3: {ansible_host: 10.0.0.13, lb_address: [10.0.0.13, "fd00::13"]}
