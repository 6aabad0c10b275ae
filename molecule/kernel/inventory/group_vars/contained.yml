---
lb_farm_sip:
  group: contained
  topology: snat
  vips: [10.0.0.170, "fd00::170"]
  ports: 5060
  backend_port: 8088
  protocols: udp
  helper: sip
  log: calls
  check: none

lb_farm_ftp:
  group: contained
  topology: snat
  vips: [10.0.0.171]
  ports: 21
  check: none

lb_farm_logged:
  group: contained
  topology: dsr
  vips: [10.0.0.172, "fd00::172"]
  ports: 8089
  log: visits
  check: none
