---
# PostgreSQL under Patroni, whose /primary answers 200 on the primary alone. The balancer follows that, and never
# chooses a primary itself.
lb_farm_writes:
  group: database
  vips: [10.0.0.130]
  ports: 5432
  check: {type: http, port: 8008, path: /primary}
  # A demoted server must not keep its sessions.
  on_down: cut
  allow: 192.0.2.0/24

# Reports go to db2, and to db1 only while db2 is down: see lb_priority in hosts.yml.
lb_farm_reads:
  group: database
  vips: [10.0.0.130]
  ports: 5433
  backend_port: 5432
  check: {type: http, port: 8008, path: /health}
  allow: 192.0.2.0/24
