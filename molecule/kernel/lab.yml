---
# What needs Debian's own kernel. Each virtual machine costs a boot under emulation, so the rest are not.
#
# client --outside-- router --front-- web2
#                               ||  bond0
#        caller --guests, VLAN 30-- lb1 --back, VLAN 20-- web1
segments:
  front: [10.0.0.0/24, "fd00::/64"]
  back: [10.0.1.0/24, "fd00:1::/64"]
  guests: [10.0.2.0/24, "fd00:2::/64"]
  # The controller sends no tags, so Ansible reaches web1 here.
  admin: [10.0.9.0/24]
  outside: [192.0.2.0/24, "2001:db8::/64"]

hosts:
  lb1:
    system: vm
    interfaces: {front: 2, back: 1, guests: 1}
    bonds: [front, back]
    vlans: {back: 20, guests: 30}
    idle_vlans: {front: 98}
    routes: {default: router}
  web1:
    system: vm
    serves: true
    interfaces: {back: 11, admin: 11}
    vlans: {back: 20}
    routes: {default: lb1}
  caller:
    system: vm
    interfaces: {guests: 10}
    vlans: {guests: 30}
    routes: {default: lb1}

  web2:
    system: equipped
    serves: true
    interfaces: {front: 12}
    routes: {default: lb1}
  client:
    interfaces: {outside: 10}
    routes: {default: router}
  router:
    interfaces: {front: 1, outside: 1}
    routes: {back: lb1, guests: lb1}
    forwarding: true
