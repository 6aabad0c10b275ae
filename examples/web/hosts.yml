---
balancers:
  hosts:
    lb1: {ansible_host: 10.0.0.2}
web:
  hosts:
    web1: {ansible_host: 10.0.0.11}
    web2: {ansible_host: 10.0.0.12, lb_weight: 3}
    web3: {ansible_host: 10.0.0.13}
