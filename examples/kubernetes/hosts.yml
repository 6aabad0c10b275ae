---
balancers:
  hosts:
    lb1: {ansible_host: 10.0.0.2}
control_plane:
  hosts:
    node1: {ansible_host: 10.0.0.21}
    node2: {ansible_host: 10.0.0.22}
    node3: {ansible_host: 10.0.0.23}
