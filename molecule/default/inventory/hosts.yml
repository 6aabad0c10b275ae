---
# Within a cluster, the host that sorts first holds the VIPs.
balancers:
  vars: {lb_failover: none}
  hosts:
    lb1: {ansible_host: 10.0.0.2}
    lb2: {ansible_host: 10.0.0.3}
  children:
    gateway:
    one_armed:
gateway:
  hosts:
    lb1:
one_armed:
  hosts:
    lb2:

# On the balancers' own segment.
near:
  hosts:
    near1: {ansible_host: 10.0.0.11, lb_address: [10.0.0.11, "fd00::11"]}
    near2: {ansible_host: 10.0.0.12, lb_address: [10.0.0.12, "fd00::12"]}
# The same, and one behind the router.
anywhere:
  hosts:
    near1:
    near2:
    far1: {ansible_host: 10.0.3.11, lb_address: [10.0.3.11, "fd00:3::11"]}
# Their replies pass through lb1.
behind:
  hosts:
    back1: {ansible_host: 10.0.1.11, lb_address: [10.0.1.11, "fd00:1::11"]}
    back2: {ansible_host: 10.0.1.12, lb_address: [10.0.1.12, "fd00:1::12"]}
    deep1: {ansible_host: 10.0.2.11, lb_address: [10.0.2.11, "fd00:2::11"]}
