---
# client --outside-- router --front-- lb1 --back-- web1, web2
segments:
  front: [10.0.0.0/24, "fd00::/64"]
  back: [10.0.1.0/24, "fd00:1::/64"]
  outside: [192.0.2.0/24, "2001:db8::/64"]

hosts:
  client:
    system: equipped
    packages: &packages [tftp-hpa, tftpd-hpa, vsftpd]
    interfaces: {outside: 10}
    routes: {default: router}
  router:
    interfaces: {front: 1, outside: 1}
    routes: {back: lb1}
    forwarding: true
  lb1:
    system: equipped
    packages: *packages
    serves: true
    interfaces: {front: 2, back: 1}
    # Every refused datagram gets its ICMP error.
    sysctls: {net.ipv4.icmp_ratelimit: 0, net.ipv6.icmp.ratelimit: 0}
    routes: {default: router}
  web1:
    system: equipped
    packages: *packages
    serves: true
    interfaces: {back: 11}
    routes: {default: lb1}
  web2:
    system: equipped
    packages: *packages
    serves: true
    interfaces: {back: 12}
    routes: {default: lb1}
