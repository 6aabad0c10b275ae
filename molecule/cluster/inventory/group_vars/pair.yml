---
lb_gateway: [10.0.1.1, "fd00:1::1"]

lb_farm_dsr:
  balancers: pair
  group: near
  topology: dsr
  vips: [10.0.0.100, "fd00::100"]
  ports: [8080]

lb_farm_sticky:
  balancers: pair
  group: near
  topology: l3dr
  vips: [10.0.0.110, "fd00::110"]
  ports: [8081]
  persistence: true

lb_farm_snat:
  balancers: pair
  group: near
  topology: snat
  scheduler: round_robin
  vips: [10.0.0.120, "fd00::120"]
  ports: [8082]

lb_farm_stateless_nat:
  balancers: pair
  topology: stateless_nat
  vips: [10.0.0.130, "fd00::130"]
  ports: [8083]
  backends: &behind
    - {name: back1, address: [10.0.1.11, "fd00:1::11"]}
    - {name: back2, address: [10.0.1.12, "fd00:1::12"]}

lb_farm_dnat:
  balancers: pair
  topology: dnat
  scheduler: random
  vips: [10.0.0.140, "fd00::140"]
  ports: [8084]
  backends: *behind
