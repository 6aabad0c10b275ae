---
# promtool test rules alerts_test.yml. Each alert is quiet at minute 9 and fires at minute 15.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="nftfarm",instance="lb1"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: NftfarmAgentDown, eval_time: 9m}
      - alertname: NftfarmAgentDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: nftfarm, instance: lb1}
            exp_annotations:
              summary: "The agent on lb1 is down, so a dead backend would stay in its pool."
  - interval: 1m
    input_series:
      - {series: 'nftfarm_farm_loaded{farm="web"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: NftfarmFarmNotLoaded, eval_time: 9m}
      - alertname: NftfarmFarmNotLoaded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, farm: web}
            exp_annotations:
              summary: "The rules of web are not in the kernel."
  - interval: 1m
    input_series:
      - {series: 'nftfarm_farm_serving_backends{farm="web",family="IPv4"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: NftfarmFarmEmpty, eval_time: 9m}
      - alertname: NftfarmFarmEmpty
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, farm: web, family: IPv4}
            exp_annotations:
              summary: "No backend serves web over IPv4."
  - interval: 1m
    input_series:
      - {series: 'nftfarm_backend_kept_by_min_healthy{farm="web",backend="web1"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: NftfarmFailingBackendServes, eval_time: 9m}
      - alertname: NftfarmFailingBackendServes
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, farm: web, backend: web1}
            exp_annotations:
              summary: "web1 fails its checks, and min_healthy keeps it in web."
  - interval: 1m
    input_series:
      - {series: 'nftfarm_backend_up{farm="web",backend="web1"}', values: 1x6 0x20}
      - {series: 'nftfarm_backend_enabled{farm="web",backend="web1"}', values: 1x30}
      - {series: 'nftfarm_backend_up{farm="web",backend="drained"}', values: 0x30}
      - {series: 'nftfarm_backend_enabled{farm="web",backend="drained"}', values: 0x30}
    alert_rule_test:
      - {alertname: NftfarmBackendDown, eval_time: 9m}
      - alertname: NftfarmBackendDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, farm: web, backend: web1}
            exp_annotations:
              summary: "web1 of web is down."
  - interval: 1m
    input_series:
      - {series: 'nftfarm_backend_up{farm="web",backend="web1"}', values: 1x7 0 1 0 1 0 1x9}
    alert_rule_test:
      - {alertname: NftfarmBackendFlapping, eval_time: 9m}
      - alertname: NftfarmBackendFlapping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, farm: web, backend: web1}
            exp_annotations:
              summary: "web1 of web keeps going down and up."
  - interval: 1m
    input_series:
      - {series: 'nftfarm_pins{protocol="tcp"}', values: 80x9 81x20}
      - {series: 'nftfarm_pins_limit{protocol="tcp"}', values: 100x30}
    alert_rule_test:
      - {alertname: NftfarmPinsFull, eval_time: 9m}
      - alertname: NftfarmPinsFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, protocol: tcp}
            exp_annotations:
              summary: "Pins are running out, so a pool change can break connections. Raise lb_max_pins."
  - interval: 1m
    input_series:
      - {series: 'nftfarm_pin_overflows_total{protocol="udp"}', values: 7x9 8+1x20}
    alert_rule_test:
      - {alertname: NftfarmPinsFull, eval_time: 9m}
      - alertname: NftfarmPinsFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, protocol: udp}
            exp_annotations:
              summary: "Pins are running out, so a pool change can break connections. Raise lb_max_pins."
  - interval: 1m
    input_series:
      - {series: 'nftfarm_conntrack_entries', values: 80x9 81x20}
      - {series: 'nftfarm_conntrack_limit', values: 100x30}
    alert_rule_test:
      - {alertname: NftfarmConntrackFull, eval_time: 9m}
      - alertname: NftfarmConntrackFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The conntrack table is nearly full. Raise net.netfilter.nf_conntrack_max."
