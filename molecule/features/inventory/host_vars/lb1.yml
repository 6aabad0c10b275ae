---
# A farm is named after what it shows and its topology. stateless_nat cannot share a backend's port with dnat, so it
# uses second addresses, which the tests give to web1 and web2. They also start the file servers.

# Lists, rates, a log and a counted series of marks.
lb_farm_gated_snat:
  <<: &gated
    ports: 80
    protocols: [tcp, udp]
    allow: [192.0.2.0/25, "2001:db8::-2001:db8::127"]
    deny: [192.0.2.20, "2001:db8::20", {file: blocked.txt}]
    limits: {new_per_second: 1, burst: 12, resets_per_second: 5}
    log: {prefix: "gate %s; #1 {a}", group: 5, per_second: 50}
    mark: {offset: 0x10, count: 4}
  topology: snat
  vips: [10.0.0.100, "fd00::100"]
  group: web
lb_farm_gated_dnat:
  <<: *gated
  topology: dnat
  vips: [10.0.0.120, "fd00::120"]
  group: web
lb_farm_gated_local:
  <<: *gated
  topology: local
  vips: [10.0.0.140, "fd00::140"]
lb_farm_gated_dsr:
  <<: *gated
  topology: dsr
  vips: [10.0.0.160, "fd00::160"]
  group: web
lb_farm_gated_l3dr:
  <<: *gated
  topology: l3dr
  vips: [10.0.0.170, "fd00::170"]
  group: web
lb_farm_gated_stateless_nat:
  <<: *gated
  topology: stateless_nat
  vips: [10.0.0.180, "fd00::180"]
  backends:
    - {name: web1, address: [10.0.1.21, "fd00:1::21"]}
    - {name: web2, address: [10.0.1.22, "fd00:1::22"]}
  check: none
lb_farm_gated_tunnel:
  <<: *gated
  topology: tunnel
  vips: [10.0.0.190, "fd00::190"]
  encapsulation: vxlan
  group: web

# A hashed series under a mask, and a short memory.
lb_farm_marked_snat:
  <<: &marked
    ports: 443
    mark: {offset: 0x100, count: 4, series: hash}
    mark_mask: 0xfff
    idle_timeout: 2s
  topology: snat
  vips: [10.0.0.101, "fd00::101"]
  group: web
lb_farm_marked_dnat:
  <<: *marked
  topology: dnat
  vips: [10.0.0.121, "fd00::121"]
  group: web
lb_farm_marked_local:
  <<: *marked
  topology: local
  vips: [10.0.0.141, "fd00::141"]
lb_farm_marked_dsr:
  <<: *marked
  topology: dsr
  vips: [10.0.0.161, "fd00::161"]
  group: web
lb_farm_marked_l3dr:
  <<: *marked
  topology: l3dr
  vips: [10.0.0.171, "fd00::171"]
  group: web
lb_farm_marked_stateless_nat:
  <<: *marked
  topology: stateless_nat
  vips: [10.0.0.181, "fd00::181"]
  backends:
    - {name: web1, address: [10.0.1.21, "fd00:1::21"], mark: 0x800}
    - {name: web2, address: [10.0.1.22, "fd00:1::22"]}
  check: none
lb_farm_marked_tunnel:
  <<: *marked
  topology: tunnel
  vips: [10.0.0.191, "fd00::191"]
  encapsulation: vxlan
  group: web

# FTP and TFTP with their data ports, and no option.
lb_farm_files_snat:
  <<: &files
    ports: [21, 69, 30000-30100]
    protocols: [tcp, udp]
  topology: snat
  vips: [10.0.0.102, "fd00::102"]
  group: web
  check: none
lb_farm_files_dnat:
  <<: *files
  topology: dnat
  vips: [10.0.0.122, "fd00::122"]
  group: web
  check: none
lb_farm_files_local:
  <<: *files
  topology: local
  vips: [10.0.0.142, "fd00::142"]
lb_farm_files_dsr:
  <<: *files
  topology: dsr
  vips: [10.0.0.162, "fd00::162"]
  group: web
  check: none
lb_farm_files_l3dr:
  <<: *files
  topology: l3dr
  vips: [10.0.0.172, "fd00::172"]
  group: web
  check: none
lb_farm_files_stateless_nat:
  <<: *files
  topology: stateless_nat
  vips: [10.0.0.182, "fd00::182"]
  backends:
    - {name: web1, address: [10.0.1.21, "fd00:1::21"]}
    - {name: web2, address: [10.0.1.22, "fd00:1::22"]}
  check: none
lb_farm_files_tunnel:
  <<: *files
  topology: tunnel
  vips: [10.0.0.192, "fd00::192"]
  encapsulation: vxlan
  group: web
  check: none

# The same without data ports, which only a helper can do.
lb_farm_helped_snat:
  <<: &helped
    ports: [21, 69]
    protocols: [tcp, udp]
  topology: snat
  vips: [10.0.0.103, "fd00::103"]
  group: web
  check: none
lb_farm_helped_dnat:
  <<: *helped
  topology: dnat
  vips: [10.0.0.123, "fd00::123"]
  group: web
  check: none
lb_farm_helped_local:
  <<: *helped
  topology: local
  vips: [10.0.0.143, "fd00::143"]

lb_farm_counted_snat:
  <<: &counted
    ports: 8080
    protocols: [tcp, udp]
    limits: {open_per_client: 3, strict_tcp: true}
    mark: {offset: 0x20, count: 2, series: random}
    log: {group: 6, per_second: 2}
  topology: snat
  vips: [10.0.0.104, "fd00::104"]
  group: web
lb_farm_counted_dnat:
  <<: *counted
  topology: dnat
  vips: [10.0.0.124, "fd00::124"]
  group: web
lb_farm_counted_local:
  <<: *counted
  topology: local
  vips: [10.0.0.144, "fd00::144"]

lb_farm_capped_snat:
  <<: &capped
    ports: 8081
    protocols: [tcp, udp]
    limits: {open_per_backend: 2}
  topology: snat
  vips: [10.0.0.105, "fd00::105"]
  group: web
lb_farm_capped_dnat:
  <<: *capped
  topology: dnat
  vips: [10.0.0.125, "fd00::125"]
  group: web
lb_farm_capped_local:
  <<: *capped
  topology: local
  vips: [10.0.0.145, "fd00::145"]

lb_farm_proxied_snat:
  <<: &proxied
    ports: 8082
    limits: {syn_proxy: true}
    idle_timeout: 2s
  topology: snat
  vips: [10.0.0.106, "fd00::106"]
  group: web
lb_farm_proxied_dnat:
  <<: *proxied
  topology: dnat
  vips: [10.0.0.126, "fd00::126"]
  group: web
lb_farm_proxied_local:
  <<: *proxied
  topology: local
  vips: [10.0.0.146, "fd00::146"]

lb_farm_symmetric_snat:
  <<: &symmetric
    ports: 8083
    hash_on: symmetric
    mark: 0x40
  topology: snat
  vips: [10.0.0.107, "fd00::107"]
  group: web
lb_farm_symmetric_dnat:
  <<: *symmetric
  topology: dnat
  vips: [10.0.0.127, "fd00::127"]
  group: web

lb_farm_moved_local:
  ports: 81
  backend_port: 8084
  protocols: [tcp, udp]
  topology: local
  vips: [10.0.0.148, "fd00::148"]

lb_farm_sourced_snat:
  ports: 8085
  snat_source: [10.0.1.202, "fd00:1::202"]
  topology: snat
  vips: [10.0.0.109, "fd00::109"]
  group: web

# One backend port, seen from one source address and from two.
lb_farm_narrow_snat:
  ports: 8086
  protocols: udp
  backends: [{name: web1, address: [10.0.1.11, "fd00:1::11"]}]
  snat_source: [10.0.1.204, "fd00:1::204"]
  check: none
  topology: snat
  vips: [10.0.0.110, "fd00::110"]

lb_farm_wide_snat:
  ports: 8086
  protocols: udp
  backends: [{name: web1, address: [10.0.1.11, "fd00:1::11"]}]
  snat_source: [10.0.1.205, 10.0.1.206, "fd00:1::205", "fd00:1::206"]
  check: none
  topology: snat
  vips: [10.0.0.111, "fd00::111"]
