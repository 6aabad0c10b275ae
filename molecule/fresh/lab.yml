---
# Hosts as Debian's installer leaves them at the least: no nftables, not even iproute2.
segments:
  front: [10.0.0.0/24, "fd00::/64"]
  outside: [192.0.2.0/24, "2001:db8::/64"]

hosts:
  client:
    interfaces: {outside: 10}
    routes: {default: router}
  router:
    interfaces: {front: 1, outside: 1}
    forwarding: true
  lb1:
    system: fresh
    interfaces: {front: 2}
    routes: {default: router}
  web1:
    system: fresh
    serves: true
    interfaces: {front: 11}
    routes: {default: router}
  web2:
    system: fresh
    serves: true
    interfaces: {front: 12}
    routes: {default: router}
