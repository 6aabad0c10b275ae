---
lb_farm_l3dr:
  group: anywhere
  topology: l3dr
  vips: [10.0.0.110, "fd00::110"]
  ports: [80, 443, 30000-30100]
  protocols: [tcp, udp, sctp]

lb_farm_snat:
  group: anywhere
  topology: snat
  vips: [10.0.0.120, "fd00::120"]
  ports: [80, 443, 30000-30100]
  protocols: [tcp, udp, sctp]

lb_farm_snat_port:
  group: anywhere
  balancers: one_armed
  topology: snat
  scheduler: round_robin
  vips: [10.0.0.121, "fd00::121"]
  ports: 80
  backend_port: 8080
  protocols: [tcp, udp, sctp]

lb_farm_tunnel:
  group: anywhere
  topology: tunnel
  encapsulation: vxlan
  vips: [10.0.0.115, "fd00::115"]
  ports: [80, 443, 30000-30100]
  protocols: [tcp, udp, sctp]
