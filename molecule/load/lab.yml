---
#                                  lb1, lb2
# client --outside-- router --front----+-------- near1, near2, near3
#                                  lb1, lb2
#                                      +--back-- back1, back2, back3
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
  lb1: &balancer
    system: equipped
    packages: [bird2, conntrackd, keepalived, openssl]
    interfaces: {front: 2, back: 2}
    routes: {default: router}
  lb2:
    <<: *balancer
    interfaces: {front: 3, back: 3}
  near1: &near
    system: equipped
    serves: true
    interfaces: {front: 11}
    routes: {default: router}
  near2:
    <<: *near
    interfaces: {front: 12}
  near3:
    <<: *near
    interfaces: {front: 13}
  # The tests route their replies via the gateway that moves.
  back1:
    serves: true
    interfaces: {back: 11}
  back2:
    serves: true
    interfaces: {back: 12}
  back3:
    serves: true
    interfaces: {back: 13}
