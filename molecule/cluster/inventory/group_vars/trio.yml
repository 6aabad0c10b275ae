---
# All that the pair is not: three hosts, IPv6 alone, multicast.
lb_vrrp: {id: 77, interval: 400ms, multicast: true}

lb_farm_six:
  balancers: trio
  group: near
  topology: snat
  scheduler: random
  vips: ["fd00::150"]
  ports: [8085]

lb_farm_brief:
  balancers: trio
  group: near
  topology: snat
  scheduler: random
  vips: ["fd00::151"]
  ports: [8086]
  idle_timeout: 8
