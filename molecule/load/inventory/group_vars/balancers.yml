---
lb_gateway: [10.0.1.1, "fd00:1::1"]

# least_conn in every topology.
lb_farm_dsr:
  group: near
  topology: dsr
  scheduler: least_conn
  vips: [10.0.0.100, "fd00::100"]
  ports: 8080
  check: &patient {type: tcp, interval: 2, timeout: 5}
lb_farm_l3dr:
  group: near
  topology: l3dr
  scheduler: least_conn
  vips: [10.0.0.110, "fd00::110"]
  ports: 8081
  check: *patient
lb_farm_tunnel:
  group: near
  topology: tunnel
  encapsulation: vxlan
  scheduler: least_conn
  vips: [10.0.0.120, "fd00::120"]
  ports: 8082
  check: *patient
lb_farm_snat:
  group: near
  topology: snat
  scheduler: least_conn
  vips: [10.0.0.130, "fd00::130"]
  ports: 8083
  check: *patient
lb_farm_stateless_nat:
  topology: stateless_nat
  scheduler: least_conn
  vips: [10.0.0.140, "fd00::140"]
  ports: 8084
  check: *patient
  backends:
    - {name: back1, address: [10.0.1.11, "fd00:1::11"]}
    - {name: back2, address: [10.0.1.12, "fd00:1::12"]}
    - {name: back3, address: [10.0.1.13, "fd00:1::13"]}
lb_farm_dnat:
  topology: dnat
  scheduler: least_conn
  vips: [10.0.0.150, "fd00::150"]
  ports: 8085
  check: *patient
  backends:
    - {name: back1, address: [10.0.1.11, "fd00:1::11"], port: 8086}
    - {name: back2, address: [10.0.1.12, "fd00:1::12"]}
    - {name: back3, address: [10.0.1.13, "fd00:1::13"]}

# Ports from 30200 on are for servers that the tests run.
lb_farm_busy_dsr:
  group: near
  topology: dsr
  scheduler: least_conn
  vips: [10.0.0.170]
  ports: [8080, 30200]
  protocols: [tcp, udp]
  check: *patient
lb_farm_busy_snat:
  group: near
  topology: snat
  scheduler: least_conn
  vips: [10.0.0.171]
  ports: [8080, 30200]
  protocols: [tcp, udp]
  check: *patient
lb_farm_sticky:
  group: near
  topology: dsr
  scheduler: least_conn
  persistence: true
  vips: [10.0.0.160]
  ports: 8080
  check: *patient
lb_farm_timed:
  group: near
  topology: snat
  scheduler: least_time
  vips: [10.0.0.161]
  ports: 30200
  check: none
lb_farm_probed:
  group: near
  topology: snat
  scheduler: least_time
  response_time: check
  vips: [10.0.0.162]
  ports: 8080
  check: {type: http, port: 30201, path: /50, interval: 0.3, timeout: 5}
lb_farm_reporting:
  group: near
  topology: dsr
  vips: [10.0.0.163]
  ports: 8080
  check: [*patient, {type: agent, port: 30202, interval: 0.3}]
lb_farm_counted:
  group: near
  topology: snat
  scheduler: least_conn
  vips: [10.0.0.166]
  ports: 8080
  check: [*patient, {type: agent, port: 30202, interval: 0.3}]
lb_farm_scripted:
  group: near
  topology: snat
  scheduler: round_robin
  vips: [10.0.0.164]
  ports: 8080
  check: {type: script, command: [sh, -c, "cat /run/$NFTFARM_BACKEND.says || true"], reports: true}
lb_farm_ramped:
  group: near
  topology: dsr
  slow_start: 9s
  vips: [10.0.0.165]
  ports: 8080
  check: *patient
