---
# The default checks: every topology for TCP, and each way of probing for UDP.
# Without a grace period, new datagram flows show at once who is in a pool.
lb_farm_snat:
  group: web
  topology: snat
  vips: [10.0.0.100, "fd00::100"]
  ports: 8080

lb_farm_dnat:
  group: web
  topology: dnat
  vips: [10.0.0.101, "fd00::101"]
  ports: 8081

lb_farm_stateless_nat:
  group: web
  topology: stateless_nat
  vips: [10.0.0.102, "fd00::102"]
  ports: 8082

lb_farm_dsr:
  group: web
  topology: dsr
  vips: [10.0.0.103, "fd00::103"]
  ports: 8083

lb_farm_l3dr:
  group: web
  topology: l3dr
  vips: [10.0.0.104, "fd00::104"]
  ports: 8084

lb_farm_snat_udp:
  group: web
  topology: snat
  vips: [10.0.0.105, "fd00::105"]
  ports: 8085
  protocols: udp
  udp_grace: 0

lb_farm_dsr_udp:
  group: web
  topology: dsr
  vips: [10.0.0.108, "fd00::108"]
  ports: 8088
  protocols: udp
  udp_grace: 0

lb_farm_l3dr_udp:
  group: web
  topology: l3dr
  vips: [10.0.0.109, "fd00::109"]
  ports: 8089
  protocols: udp
  udp_grace: 0
