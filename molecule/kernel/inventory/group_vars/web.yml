---
# An emulated backend on a busy machine needs longer to answer a check.
lb_farm_snat:
  group: web
  topology: snat
  vips: [10.0.0.100, "fd00::100"]
  ports: 8080
  protocols: [tcp, udp, sctp]
  check: {type: tcp, interval: 10, timeout: 9}

lb_farm_dnat:
  group: web
  topology: dnat
  vips: [10.0.0.110, "fd00::110"]
  ports: 8081
  protocols: [tcp, udp, sctp]
  check: {type: tcp, interval: 10, timeout: 9}

lb_farm_stateless_nat:
  group: web
  topology: stateless_nat
  vips: [10.0.0.120, "fd00::120"]
  ports: 8082
  protocols: [tcp, udp, sctp]
  check: {type: tcp, interval: 10, timeout: 9}

lb_farm_dsr:
  group: web
  topology: dsr
  vips: [10.0.0.130, "fd00::130"]
  ports: 8083
  protocols: [tcp, udp, sctp]
  check: {type: tcp, interval: 10, timeout: 9}

lb_farm_l3dr:
  group: web
  topology: l3dr
  vips: [10.0.0.140, "fd00::140"]
  ports: 8084
  protocols: [tcp, udp, sctp]
  check: {type: tcp, interval: 10, timeout: 9}

lb_farm_offload_snat:
  group: web
  topology: snat
  vips: [10.0.0.160, "fd00::160"]
  ports: 8086
  protocols: [tcp, udp]
  offload: true
  check: none

lb_farm_offload_dnat:
  group: web
  topology: dnat
  vips: [10.0.0.161, "fd00::161"]
  ports: 8087
  protocols: [tcp, udp]
  offload: true
  check: none
