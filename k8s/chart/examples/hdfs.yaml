# HDFS, with one disk on each machine.
image: {repository: registry.example.com/lakecache, tag: v1.0.0}
config:
  # A warm query leaves the origin alone, and outlives it by an hour. See docs/freshness.md.
  mount:
    - lake=hdfs://namenode.example.com:8020/warehouse?immutable_for=1h&stale_if_error=1h
  capacity: 500GB
disks: [/mnt/nvme]
