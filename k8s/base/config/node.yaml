# The keys are the flags of "cachenode --help". nodes.yaml sets the addresses, the ID and the files.
mount:
  - lake=hdfs://namenode.example.com:8020/warehouse?immutable_for=1h&stale_if_error=1h
capacity: 500GB
