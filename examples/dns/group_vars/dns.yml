---
# Name servers behind a router, in both families. They see who asks, and no query costs the balancer any state.
lb_farm_dns:
  vips: [10.0.0.53, "fd00::53"]
  ports: domain
  protocols: [udp, tcp]
  topology: l3dr
  check: {type: dns, name: www.example.org}
