---
balancers:
  hosts:
    lb1: {ansible_host: 10.0.0.2}
web:
  hosts:
    web1: {ansible_host: 10.0.9.11, lb_address: [10.0.1.11, "fd00:1::11"]}
    web2: {ansible_host: 10.0.0.12, lb_address: [10.0.0.12, "fd00::12"]}
emulated:
  hosts:
    web1:
contained:
  hosts:
    web2:
