---
balancers:
  hosts: {}
  children:
    pair:
    trio:
pair:
  hosts:
    lb1: {ansible_host: 10.0.0.2}
    lb2: {ansible_host: 10.0.0.3}
trio:
  hosts:
    lb3: {ansible_host: 10.0.0.4}
    lb4: {ansible_host: 10.0.0.5}
    lb5: {ansible_host: 10.0.0.6}
near:
  hosts:
    near1: {ansible_host: 10.0.0.11, lb_address: [10.0.0.11, "fd00::11"]}
    near2: {ansible_host: 10.0.0.12, lb_address: [10.0.0.12, "fd00::12"]}
