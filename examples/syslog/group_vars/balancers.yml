---
# Collectors that Ansible does not manage. Each datagram goes to the next one, so that even a single busy sender is
# spread evenly, and arrives with its sender's address.
lb_farm_syslog:
  vips: [10.0.0.140]
  ports: 514
  protocols: udp
  topology: stateless_nat
  scheduler: round_robin
  backend_port: 5514
  backends:
    - {name: collector1, address: 10.0.1.21}
    - {name: collector2, address: 10.0.1.22}
  # Syslog over UDP never answers, so ask the collector's TCP listener.
  check: tcp
