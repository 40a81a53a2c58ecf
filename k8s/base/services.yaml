# For query engines: the cache node on the caller's machine or, while that isn't ready, any other.
apiVersion: v1
kind: Service
metadata:
  name: lakecache
spec:
  selector: {app.kubernetes.io/component: node}
  trafficDistribution: PreferSameNode # before Kubernetes 1.34, remove this line
  ports:
    - {name: s3, port: 7070, targetPort: s3}
    - {name: grpc, port: 7071, targetPort: grpc}
---
# For schedulers, the Go client, cachectl and the console.
apiVersion: v1
kind: Service
metadata:
  name: lakecache-router
spec:
  selector: {app.kubernetes.io/component: router}
  ports:
    - {name: http, port: 7080, targetPort: http}
    - {name: grpc, port: 7081, targetPort: grpc}
---
# The gossip's seeds. It lists unready pods too, since a node joins before it is ready.
apiVersion: v1
kind: Service
metadata:
  name: lakecache-gossip
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/component: node}
  ports:
    - {name: gossip, port: 7072, targetPort: gossip}
    - {name: gossip-udp, port: 7072, targetPort: gossip-udp, protocol: UDP}
