---
# lb1 runs the old balancer first, and then this collection.
#
# client, stranger --outside-- router --front-- lb1 --back-- back1, back2, back3
#                                         |
#                               near1, near2, near3
segments:
  front: [10.0.0.0/24, "fd00::/64"]
  back: [10.0.1.0/24, "fd00:1::/64"]
  outside: [192.0.2.0/24, "2001:db8::/64"]

hosts:
  client: {interfaces: {outside: 10}, routes: {default: router}}
  stranger: {interfaces: {outside: 11}, routes: {default: router}}
  router: {interfaces: {front: 1, outside: 1}, forwarding: true}
  lb1: {interfaces: {front: 2, back: 1}, routes: {default: router}, forwarding: true}
  back1: {interfaces: {back: 11}, routes: {default: lb1}, serves: true}
  back2: {interfaces: {back: 12}, routes: {default: lb1}, serves: true}
  back3: {interfaces: {back: 13}, routes: {default: lb1}, serves: true}
  near1:
    interfaces: {front: 21}
    <<: &direct
      routes: {default: router}
      sysctls: {net.ipv4.conf.all.arp_ignore: 1, net.ipv4.conf.all.arp_announce: 2}
      serves: true
  near2: {interfaces: {front: 22}, <<: *direct}
  near3: {interfaces: {front: 23}, <<: *direct}
