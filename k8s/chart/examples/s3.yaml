# S3 on EKS, with an IAM role, two disks on each machine, TLS, a policy and the Prometheus Operator.
image: {repository: registry.example.com/lakecache, tag: v1.0.0}
config:
  # A warm query leaves the origin alone, and outlives it by an hour. See docs/freshness.md.
  mount:
    - lake=s3://example-lake?region=eu-west-1&immutable_for=1h&stale_if_error=1h
  capacity: 3TB
disks: [/mnt/nvme0, /mnt/nvme1]
policy: |
  default: admit
  rules:
    - scope: lake/sales/orders
      quota: 500GiB
      newest_partitions: 7
    - scope: lake/logs/*
      admit: false
serviceAccount:
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/lakecache
tls:
  secret: lakecache-tls
monitoring:
  podMonitor: true
  alerts: true
  dashboard: true
  labels: {release: prometheus}
nodes:
  nodeSelector: {example.com/pool: workers}
