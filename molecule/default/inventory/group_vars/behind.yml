---
# A reply to a stateless_nat farm shows only its backend port, so each of these farms has its own.
lb_farm_dnat:
  group: behind
  balancers: gateway
  topology: dnat
  vips: [10.0.0.130, "fd00::130"]
  ports: [80, 443, 8084-8086]
  protocols: [tcp, udp, sctp]

lb_farm_dnat_port:
  group: behind
  balancers: gateway
  topology: dnat
  scheduler: random
  vips: [10.0.0.131, "fd00::131"]
  ports: 80
  backend_port: 8081
  protocols: [tcp, udp, sctp]

lb_farm_stateless_nat:
  group: behind
  balancers: gateway
  topology: stateless_nat
  vips: [10.0.0.140, "fd00::140"]
  ports: [53, 30000-30100]
  protocols: [tcp, udp, sctp]

lb_farm_stateless_nat_port:
  group: behind
  balancers: gateway
  topology: stateless_nat
  vips: [10.0.0.141, "fd00::141"]
  ports: 80
  backend_port: 8080
  protocols: [tcp, udp, sctp]
