---
# Web servers on the balancer's link. Their replies, which are most of the bytes, go straight to the client.
lb_farm_web:
  vips: [10.0.0.100]
  ports: [80, 443]
  topology: dsr
  check: {type: http, path: /healthz}
