---
balancers:
  hosts:
    lb1: {ansible_host: 10.0.0.2}
web:
  hosts:
    web1: {ansible_host: 10.0.1.11, lb_address: [10.0.1.11, "fd00:1::11"]}
    web2: {ansible_host: 10.0.1.12, lb_address: [10.0.1.12, "fd00:1::12"]}
    web3: {ansible_host: 10.0.1.13, lb_address: [10.0.1.13, "fd00:1::13"]}
