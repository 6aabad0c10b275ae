---
#                                 lb1, lb2, lb3, lb4, lb5
# client --outside-- router --front----+-------- near1, near2
#                                  lb1, lb2
#                                      +--back-- back1, back2
segments:
  front: [10.0.0.0/24, "fd00::/64"]
  back: [10.0.1.0/24, "fd00:1::/64"]
  outside: [192.0.2.0/24, "2001:db8::/64"]
hosts:
  client:
    interfaces: {outside: 10}
    routes: {default: router}
  router:
    interfaces: {front: 1, outside: 1}
    forwarding: true
  lb1:
    system: equipped
    packages: &daemons [bird2, conntrackd, keepalived, openssl]
    interfaces: {front: 2, back: 2}
    routes: {default: router}
  lb2:
    system: equipped
    packages: *daemons
    routes: {default: router}
    interfaces: {front: 3, back: 3}
  lb3:
    system: equipped
    packages: *daemons
    routes: {default: router}
    interfaces: {front: 4}
  lb4:
    system: equipped
    packages: *daemons
    routes: {default: router}
    interfaces: {front: 5}
  lb5:
    system: equipped
    packages: *daemons
    routes: {default: router}
    interfaces: {front: 6}
  # It also plays the stranger, with daemons of its own.
  near1:
    system: equipped
    packages: *daemons
    routes: {default: router}
    serves: true
    interfaces: {front: 11}
  near2:
    system: equipped
    serves: true
    interfaces: {front: 12}
    routes: {default: router}
  # The tests route their replies via the gateway that moves.
  back1:
    serves: true
    interfaces: {back: 11}
  back2:
    serves: true
    interfaces: {back: 12}
