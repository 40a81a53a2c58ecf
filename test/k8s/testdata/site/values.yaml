config:
  mount: ["lake=file:///lake?immutable_for=1h&stale_if_error=1h"]
  capacity: 1GiB
disks: [/mnt/nvme, /mnt/nvme2]
tls: {secret: lakecache-tls, clientAuth: true}
monitoring: {dashboard: true}
nodes:
  volumes: [{name: lake, hostPath: {path: /mnt/lake, type: Directory}}]
  volumeMounts: [{name: lake, mountPath: /lake, readOnly: true}]
