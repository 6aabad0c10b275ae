---
# The network of examples/web.
segments:
  front: [10.0.0.0/24]
  outside: [192.0.2.0/24]

hosts:
  client:
    interfaces: {outside: 10}
    routes: {default: router}
  router:
    interfaces: {front: 1, outside: 1}
    forwarding: true
  lb1:
    system: equipped
    interfaces: {front: 2}
    routes: {default: router}
  web1:
    system: equipped
    serves: true
    interfaces: {front: 11}
    routes: {default: router}
  web2:
    system: equipped
    serves: true
    interfaces: {front: 12}
    routes: {default: router}
  web3:
    system: equipped
    serves: true
    interfaces: {front: 13}
    routes: {default: router}
