---
# The network of every inventory in examples/.
segments:
  front: [10.0.0.0/24, "fd00::/64"]
  back: [10.0.1.0/24]
  far: [10.0.3.0/24, "fd00:3::/64"]
  outside: [192.0.2.0/24, "2001:db8::/64"]

hosts:
  client: {interfaces: {outside: 10}, routes: {default: router}}
  router: {interfaces: {front: 1, outside: 1, far: 1}, forwarding: true}
  lb1: {system: equipped, interfaces: {front: 2, back: 1}, routes: {default: router}}

  web1: {system: equipped, serves: true, interfaces: {front: 11}, routes: {default: router}}
  web2: {system: equipped, serves: true, interfaces: {front: 12}, routes: {default: router}}
  web3: {system: equipped, serves: true, interfaces: {front: 13}, routes: {default: router}}
  dns1: {system: equipped, interfaces: {far: 11}, routes: {default: router}}
  dns2: {system: equipped, interfaces: {far: 12}, routes: {default: router}}
  mail1: {system: equipped, interfaces: {back: 11}, routes: {default: lb1}}
  mail2: {system: equipped, interfaces: {back: 12}, routes: {default: lb1}}

  # These take no login, so a run that tried one would fail.
  node1: {interfaces: {front: 21}, routes: {default: router}}
  node2: {interfaces: {front: 22}, routes: {default: router}}
  node3: {interfaces: {front: 23}, routes: {default: router}}
  db1: {interfaces: {front: 31}, routes: {default: router}}
  db2: {interfaces: {front: 32}, routes: {default: router}}
  collector1: {interfaces: {back: 21}, routes: {default: lb1}}
  collector2: {interfaces: {back: 22}, routes: {default: lb1}}
