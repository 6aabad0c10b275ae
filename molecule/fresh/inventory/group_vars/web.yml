---
lb_farm_web:
  topology: dsr
  vips: [10.0.0.100, "fd00::100"]
  ports: 80

lb_farm_routed:
  group: web
  topology: l3dr
  vips: [10.0.0.110, "fd00::110"]
  ports: 80

lb_farm_proxied:
  group: web
  topology: snat
  vips: [10.0.0.120, "fd00::120"]
  ports: 80
