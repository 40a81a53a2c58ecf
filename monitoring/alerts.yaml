# Prometheus alert rules. They take each job for one cluster, with its nodes and its routers.
groups:
  - name: lakecache
    rules:
      # These two read the routers' verdict, as cachectl and the console do. They leave out the kinds that
      # have a rule of their own below, which also works with no router.
      - alert: LakecacheProblem
        expr: max by (job, kind) (lakecache_findings{severity="problem", kind!~"no_nodes|lost|disk_down|file_refused"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has a problem: {{ $labels.kind }}. cachectl status says what to do."

      - alert: LakecacheWarning
        expr: max by (job, kind) (lakecache_findings{severity="warning", kind!~"stale|avoided|bypass"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.job }} has a warning: {{ $labels.kind }}. cachectl status says what to do."

      - alert: LakecacheHealthUnknown
        expr: (count by (job) (lakecache_health) or 0 * count by (job) (lakecache_ring_nodes)) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No router gives the health of {{ $labels.job }}. Start or upgrade one, and scrape it."

      - alert: LakecacheNoNodes
        expr: max by (job) (lakecache_ring_nodes) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no cache nodes. Start them, or check the routers' --join."

      - alert: LakecacheReadsFailing
        expr: sum by (job) (rate(lakecache_errors_total{cause=~"origin|deadline"}[5m])) > 0.1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Reads on {{ $labels.job }} fail at the origin or time out. Run cachectl doctor."

      - alert: LakecacheServingStale
        expr: sum by (job) (rate(lakecache_stale_answers_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} serves stale files because an origin is failing. Run cachectl doctor."

      - alert: LakecacheNodeLost
        expr: max by (job) (lakecache_lost_nodes) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has lost {{ $value }} of its nodes. cachectl status names them."

      # The gossip forgets a router that stops, and everything if all members do. Prometheus doesn't.
      - alert: LakecacheMemberDown
        expr: up == 0 and on (job, instance) last_over_time(lakecache_ring_nodes[1d])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't be scraped. Start it, or remove the target."

      - alert: LakecacheRingsDiffer
        expr: (max by (job) (lakecache_ring_nodes) - min by (job) (lakecache_ring_nodes)) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Members of {{ $labels.job }} disagree on the ring. Run cachectl doctor to try the gossip."

      - alert: LakecacheNodeAvoided
        expr: max by (job) (lakecache_avoided_nodes) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A node of {{ $labels.job }} gossips but fails its peers' calls. cachectl doctor names it."

      - alert: LakecacheDiskDown
        expr: lakecache_disk_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} is out of service. The node's log says why."

      - alert: LakecacheDamagedPages
        expr: increase(lakecache_evictions_total{cause="damaged"}[1h]) > 10
        labels: {severity: warning}
        annotations:
          summary: "Pages on {{ $labels.instance }} fail their checks. Unless it has just lost power, test its disks."

      - alert: LakecacheCacheBypassed
        expr: lakecache_purge_bypass > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} bypasses its cache until it has synced its purges. Check that it reaches its peers."

      - alert: LakecacheFileNotInForce
        expr: lakecache_file_in_force == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new --{{ $labels.flag }} file, and keeps the old. Its log says why."

      - alert: LakecacheSettingsDiffer
        expr: max by (job) (lakecache_distinct_settings) > 1
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "Nodes of {{ $labels.job }} differ in their settings. cachectl doctor says in which."

      # An idle cluster's hit rate means nothing, so this needs a megabyte a second.
      - alert: LakecacheHitRateLow
        expr: |
          sum by (job) (rate(lakecache_served_bytes_total{source!="origin"}[30m]))
            / sum by (job) (rate(lakecache_served_bytes_total[30m])) < 0.5
          and sum by (job) (rate(lakecache_served_bytes_total[30m])) > 1e6
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} hits {{ $value | humanizePercentage }}. cachectl top gives the reasons, and cachectl advise a policy."
