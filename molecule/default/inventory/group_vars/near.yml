---
lb_farm_dsr:
  group: near
  topology: dsr
  vips: [10.0.0.100, "fd00::100"]
  ports: [80, 443, 30000-30100]
  protocols: [tcp, udp, sctp]

lb_farm_dsr_all:
  group: near
  balancers: one_armed
  topology: dsr
  vips: [10.0.0.101, "fd00::101"]
  ports: all
  protocols: all
