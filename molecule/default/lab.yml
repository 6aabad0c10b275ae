---
#                     far1             near1 (eth1)
#                      | far             | side
# client --outside-- router -------------+
#                      | front
#        lb2 ----------+---------- near1 (eth0), near2, neighbour
#                     lb1
#                      | back
#      back1, back2 ---+--- inner --deep-- deep1
segments:
  front: [10.0.0.0/24, "fd00::/64"]
  back: [10.0.1.0/24, "fd00:1::/64"]
  deep: [10.0.2.0/24, "fd00:2::/64"]
  far: [10.0.3.0/24, "fd00:3::/64"]
  side: [10.0.4.0/24, "fd00:4::/64"]
  outside: [192.0.2.0/24, "2001:db8::/64"]

hosts:
  client:
    interfaces: {outside: 10}
    routes: {default: router}
  router:
    interfaces: {front: 1, outside: 1, far: 1, side: 1}
    routes: {back: lb1, deep: lb1}
    forwarding: true
  neighbour:
    interfaces: {front: 20}
    routes: {default: router}
  inner:
    interfaces: {back: 2, deep: 1}
    routes: {default: lb1}
    forwarding: true

  lb1:
    system: equipped
    interfaces: {front: 2, back: 1}
    routes: {default: router, deep: inner}
  lb2:
    system: equipped
    interfaces: {front: 3}
    routes: {default: router}

  # Clients' packets come in on eth0 while the way back is eth1, which a strict filter forbids.
  near1:
    system: equipped
    serves: true
    interfaces: {front: 11, side: 11}
    routes: {default: router@side}
    sysctls: {net.ipv4.conf.all.rp_filter: 1}
  near2:
    system: equipped
    serves: true
    interfaces: {front: 12}
    routes: {default: router}
  far1:
    system: equipped
    serves: true
    interfaces: {far: 11}
    routes: {default: router}
  back1:
    system: equipped
    serves: true
    interfaces: {back: 11}
    routes: {default: lb1}
  back2:
    system: equipped
    serves: true
    interfaces: {back: 12}
    routes: {default: lb1}
  deep1:
    system: equipped
    serves: true
    interfaces: {deep: 11}
    routes: {default: inner}
