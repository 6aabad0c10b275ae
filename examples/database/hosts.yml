---
balancers:
  hosts:
    lb1: {ansible_host: 10.0.0.2}
database:
  hosts:
    db1: {ansible_host: 10.0.0.31, lb_priority: {reads: 2}}
    db2: {ansible_host: 10.0.0.32}
