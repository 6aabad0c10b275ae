---
lb_farm_ipip:
  group: emulated
  topology: tunnel
  vips: [10.0.0.150, "fd00::150"]
  ports: 8085
  protocols: [tcp, udp, sctp]
  check: {type: tcp, interval: 10, timeout: 9}
