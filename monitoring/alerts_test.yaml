# promtool test rules monitoring/alerts_test.yaml
# Each alert is quiet at first, and then fires. A value stands for a minute.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'lakecache_ring_nodes{job="lake", instance="a"}', values: 3x10 0x10}
    alert_rule_test:
      - {alertname: LakecacheNoNodes, eval_time: 12m}
      - alertname: LakecacheNoNodes
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, job: lake}
            exp_annotations:
              summary: "lake has no cache nodes. Start them, or check the routers' --join."

  - interval: 1m
    input_series:
      - {series: 'lakecache_errors_total{job="lake", instance="a", cause="origin"}', values: 0x20 0+60x20}
      - {series: 'lakecache_errors_total{job="lake", instance="a", cause="not_found"}', values: 0+600x40}
    alert_rule_test:
      - {alertname: LakecacheReadsFailing, eval_time: 20m}
      - alertname: LakecacheReadsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: lake}
            exp_annotations:
              summary: "Reads on lake fail at the origin or time out. Run cachectl doctor."

  - interval: 1m
    input_series:
      - {series: 'lakecache_lost_nodes{job="lake", instance="a"}', values: 0x10 1x10}
      - {series: 'lakecache_lost_nodes{job="lake", instance="b"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: LakecacheNodeLost, eval_time: 12m}
      - alertname: LakecacheNodeLost
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning, job: lake}
            exp_annotations:
              summary: "lake has lost 1 of its nodes. cachectl status names them."

  - interval: 1m
    input_series:
      - {series: 'lakecache_ring_nodes{job="lake", instance="a"}', values: 3x10 stale}
      - {series: 'up{job="lake", instance="a"}', values: 1x10 0x60}
      - {series: 'up{job="other", instance="a"}', values: 0x70}
    alert_rule_test:
      - {alertname: LakecacheMemberDown, eval_time: 15m}
      - alertname: LakecacheMemberDown
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, job: lake, instance: a}
            exp_annotations:
              summary: "a can't be scraped. Start it, or remove the target."

  - interval: 1m
    input_series:
      - {series: 'lakecache_ring_nodes{job="lake", instance="a"}', values: 3x40}
      - {series: 'lakecache_ring_nodes{job="lake", instance="b"}', values: 3x20 1x20}
    alert_rule_test:
      - {alertname: LakecacheRingsDiffer, eval_time: 25m}
      - alertname: LakecacheRingsDiffer
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: lake}
            exp_annotations:
              summary: "Members of lake disagree on the ring. Run cachectl doctor to try the gossip."

  - interval: 1m
    input_series:
      - {series: 'lakecache_avoided_nodes{job="lake", instance="a"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: LakecacheNodeAvoided, eval_time: 25m}
      - alertname: LakecacheNodeAvoided
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: lake}
            exp_annotations:
              summary: "A node of lake gossips but fails its peers' calls. cachectl doctor names it."

  - interval: 1m
    input_series:
      - {series: 'lakecache_disk_up{job="lake", instance="a", dir="/nvme1"}', values: 1x10 0x10}
    alert_rule_test:
      - {alertname: LakecacheDiskDown, eval_time: 12m}
      - alertname: LakecacheDiskDown
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: lake, instance: a, dir: /nvme1}
            exp_annotations:
              summary: "/nvme1 on a is out of service. The node's log says why."

  - interval: 1m
    input_series:
      - {series: 'lakecache_evictions_total{job="lake", instance="a", cause="damaged"}', values: 0x10 2x10 50x10}
      - {series: 'lakecache_evictions_total{job="lake", instance="a", cause="evicted"}', values: 0+900x30}
    alert_rule_test:
      - {alertname: LakecacheDamagedPages, eval_time: 20m}
      - alertname: LakecacheDamagedPages
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: lake, instance: a, cause: damaged}
            exp_annotations:
              summary: "Pages on a fail their checks. Unless it has just lost power, test its disks."

  - interval: 1m
    input_series:
      - {series: 'lakecache_purge_bypass{job="lake", instance="a"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: LakecacheCacheBypassed, eval_time: 12m}
      - alertname: LakecacheCacheBypassed
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: lake, instance: a}
            exp_annotations:
              summary: "a bypasses its cache until it has synced its purges. Check that it reaches its peers."

  - interval: 1m
    input_series:
      - {series: 'lakecache_file_in_force{job="lake", instance="a", flag="policy"}', values: 1x10 0x10}
    alert_rule_test:
      - {alertname: LakecacheFileNotInForce, eval_time: 12m}
      - alertname: LakecacheFileNotInForce
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: lake, instance: a, flag: policy}
            exp_annotations:
              summary: "a refused its new --policy file, and keeps the old. Its log says why."

  - interval: 1m
    input_series:
      - {series: 'lakecache_distinct_settings{job="lake", instance="a"}', values: 1x130 2x130}
    alert_rule_test:
      - {alertname: LakecacheSettingsDiffer, eval_time: 200m}
      - alertname: LakecacheSettingsDiffer
        eval_time: 260m
        exp_alerts:
          - exp_labels: {severity: warning, job: lake}
            exp_annotations:
              summary: "Nodes of lake differ in their settings. cachectl doctor says in which."

  - interval: 1m
    input_series:
      - {series: 'lakecache_served_bytes_total{job="lake", instance="a", source="cache"}', values: 0+1e8x240}
      - {series: 'lakecache_served_bytes_total{job="lake", instance="a", source="origin"}', values: 0x120 0+3e8x120}
      - {series: 'lakecache_served_bytes_total{job="idle", instance="a", source="cache"}', values: 0x240}
      - {series: 'lakecache_served_bytes_total{job="idle", instance="a", source="origin"}', values: 0+1000x240}
    alert_rule_test:
      - {alertname: LakecacheHitRateLow, eval_time: 120m}
      - alertname: LakecacheHitRateLow
        eval_time: 240m
        exp_alerts:
          - exp_labels: {severity: warning, job: lake}
            exp_annotations:
              summary: "lake hits 25%. cachectl top gives the reasons, and cachectl advise a policy."

  - interval: 1m
    input_series:
      - {series: 'lakecache_stale_answers_total{job="lake", instance="a"}', values: 0x20 1+5x20}
    alert_rule_test:
      - {alertname: LakecacheServingStale, eval_time: 25m}
      - alertname: LakecacheServingStale
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: lake}
            exp_annotations:
              summary: "lake serves stale files because an origin is failing. Run cachectl doctor."

  - interval: 1m
    input_series:
      - {series: 'lakecache_findings{job="lake", kind="twin", severity="problem"}', values: 0x10 1x80}
      - {series: 'lakecache_findings{job="lake", kind="lost", severity="problem"}', values: 1x90}
      - {series: 'lakecache_findings{job="lake", kind="left", severity="warning"}', values: 0x10 1x80}
    alert_rule_test:
      - {alertname: LakecacheProblem, eval_time: 12m}
      - alertname: LakecacheProblem
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: lake, kind: twin}
            exp_annotations:
              summary: "lake has a problem: twin. cachectl status says what to do."
      - {alertname: LakecacheWarning, eval_time: 60m}
      - alertname: LakecacheWarning
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: info, job: lake, kind: left}
            exp_annotations:
              summary: "lake has a warning: left. cachectl status says what to do."

  - interval: 1m
    input_series:
      - {series: 'lakecache_ring_nodes{job="lake", instance="a"}', values: 1x40}
      - {series: 'lakecache_health{job="lake", instance="router"}', values: 0x20 stale}
    alert_rule_test:
      - {alertname: LakecacheHealthUnknown, eval_time: 20m}
      - alertname: LakecacheHealthUnknown
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: lake}
            exp_annotations:
              summary: "No router gives the health of lake. Start or upgrade one, and scrape it."
