---
# For a Prometheus job named nftfarm that scrapes each balancer's lb_metrics_listen.
groups:
  - name: nftfarm
    rules:
      - alert: NftfarmAgentDown
        expr: up{job="nftfarm"} == 0 or nftfarm_agent_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The agent on {{ $labels.instance }} is down, so a dead backend would stay in its pool."
      - alert: NftfarmFarmNotLoaded
        expr: nftfarm_farm_loaded == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The rules of {{ $labels.farm }} are not in the kernel."
      - alert: NftfarmFarmEmpty
        expr: nftfarm_farm_serving_backends == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No backend serves {{ $labels.farm }} over {{ $labels.family }}."
      - alert: NftfarmFailingBackendServes
        expr: nftfarm_backend_kept_by_min_healthy == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.backend }} fails its checks, and min_healthy keeps it in {{ $labels.farm }}."
      - alert: NftfarmBackendDown
        expr: nftfarm_backend_up == 0 and nftfarm_backend_enabled == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.backend }} of {{ $labels.farm }} is down."
      - alert: NftfarmBackendFlapping
        expr: changes(nftfarm_backend_up[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.backend }} of {{ $labels.farm }} keeps going down and up."
      - alert: NftfarmPinsFull
        expr: nftfarm_pins / nftfarm_pins_limit > 0.8 or increase(nftfarm_pin_overflows_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Pins are running out, so a pool change can break connections. Raise lb_max_pins."
      - alert: NftfarmConntrackFull
        expr: nftfarm_conntrack_entries / nftfarm_conntrack_limit > 0.8
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The conntrack table is nearly full. Raise net.netfilter.nf_conntrack_max."
