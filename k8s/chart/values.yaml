# The objects have fixed names, so a namespace holds one release. examples/ has whole settings.

image:
  repository: localhost/lakecache
  tag: "" # the chart's appVersion
  pullPolicy: ""
  pullSecrets: [] # names of Secrets

# The nodes' config file, whose keys are the flags of "cachenode --help". The chart sets the addresses,
# the ID and the files. A change of "mount" reaches the running nodes; any other restarts them.
config:
  mount: [] # required, such as lake=hdfs://namenode:8020/warehouse
  capacity: 500GB # for each machine's disks together

# The text of the policy file, as from --set-file policy=FILE. A change needs no restart.
policy: |
  default: admit

# Where each machine has its disks mounted. The cache takes the folder "lakecache" on each. A machine
# that lacks one of these paths starts no node, rather than fill its root disk.
disks: [/mnt/nvme]

# The nodes' account. It has no right in Kubernetes; annotate it to give them an identity in your cloud.
serviceAccount:
  create: true
  name: lakecache
  annotations: {}

tls:
  secret: "" # turns TLS on: a Secret with tls.crt, tls.key and ca.crt, as cert-manager makes
  serverName: "" # a name that the certificate bears; by default lakecache.NAMESPACE.svc
  clientAuth: false # every caller needs a certificate from ca.crt

# Needs the ConfigMap lakecache-hadoop, with krb5.conf, core-site.xml and hdfs-site.xml, and the Secret
# lakecache-keytab, with keytab.
kerberos:
  enabled: false

monitoring:
  podMonitor: false # for the Prometheus Operator
  alerts: false # a PrometheusRule, for the same
  dashboard: false # a ConfigMap, for Grafana's sidecar
  labels: {} # on those three, such as the one that your Prometheus selects
  tokenSecret: "" # a Secret whose "token" may read the tables; without one there are no series by table

networkPolicy:
  enabled: true

nodes:
  maxUnavailable: 1 # live nodes that a rollout stops at once; a large cluster may like 5%
  resources:
    # Go keeps within the request. The rest of the limit is for the kernel's page cache.
    requests: {cpu: 500m, memory: 2Gi}
    limits: {memory: 8Gi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  env: []
  volumes: []
  volumeMounts: []

# The sweeper and the Job that makes the Secrets share the routers' nodeSelector and tolerations.
routers:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 1Gi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  env: []
  volumes: []
  volumeMounts: []
