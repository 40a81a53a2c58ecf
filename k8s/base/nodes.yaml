apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: lakecache
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: node}
  updateStrategy:
    # No surge: a cache folder has one user at a time. sweeper.yaml sees to dead machines.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  # Time for clients and peers to learn of a node's return before the next one goes.
  minReadySeconds: 5
  template:
    metadata:
      labels: {app.kubernetes.io/component: node}
      annotations:
        kubectl.kubernetes.io/default-container: cachenode
        prometheus.io/scrape: "true"
        prometheus.io/port: "7073"
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      serviceAccountName: lakecache
      automountServiceAccountToken: false
      # The Services' variables would begin with LAKECACHE_, as the settings do.
      enableServiceLinks: false
      # Above the drain delay plus the drain timeout of 20 s.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet makes the folder as root, and fsGroup doesn't apply to a hostPath.
        - name: own-folder
          image: localhost/lakecache
          command: [podsetup, chown, /var/cache/lakecache]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 64Mi}
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: disk, subPath: lakecache, mountPath: /var/cache/lakecache}
      containers:
        - name: cachenode
          image: localhost/lakecache
          command: [cachenode, --config=/etc/lakecache/config/node.yaml]
          env:
            # The ring knows a node by the machine's name, so a new pod gets the old one's sections.
            - name: LAKECACHE_ID
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: LAKECACHE_HOST
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: LAKECACHE_ADVERTISE
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: LAKECACHE_JOIN, value: "lakecache-gossip:7072"}
            - {name: LAKECACHE_HTTP, value: "0.0.0.0:7070"}
            - {name: LAKECACHE_GRPC, value: "0.0.0.0:7071"}
            - {name: LAKECACHE_GOSSIP, value: "0.0.0.0:7072"}
            - {name: LAKECACHE_ADMIN, value: "0.0.0.0:7073"}
            - {name: LAKECACHE_DIR, value: /var/cache/lakecache}
            - {name: LAKECACHE_POLICY, value: /etc/lakecache/policy/policy.yaml}
            - {name: LAKECACHE_SECRET_FILE, value: /etc/lakecache/trust/secret}
            - {name: LAKECACHE_KEYS, value: /etc/lakecache/trust/keys.yaml}
            # A stopping node goes on serving until every kube-proxy has dropped it.
            - {name: LAKECACHE_DRAIN_DELAY, value: 5s}
            - {name: LAKECACHE_LOG_FORMAT, value: json}
            - name: GOMEMLIMIT
              valueFrom: {resourceFieldRef: {resource: requests.memory}}
          envFrom:
            # For an S3 origin: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the like.
            - secretRef: {name: lakecache-origin, optional: true}
          ports:
            - {name: s3, containerPort: 7070}
            - {name: grpc, containerPort: 7071}
            - {name: gossip, containerPort: 7072}
            - {name: gossip-udp, containerPort: 7072, protocol: UDP}
            - {name: admin, containerPort: 7073}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            # Go keeps within the request. The rest of the limit is for the kernel's page cache.
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: disk, subPath: lakecache, mountPath: /var/cache/lakecache}
            - {name: config, mountPath: /etc/lakecache/config, readOnly: true}
            - {name: policy, mountPath: /etc/lakecache/policy, readOnly: true}
            - {name: trust, mountPath: /etc/lakecache/trust, readOnly: true}
      volumes:
        # Where the NVMe disk is mounted. The pod sees only its folder "lakecache". On a machine
        # without this path it doesn't start, rather than fill the root disk.
        - name: disk
          hostPath: {path: /mnt/nvme, type: Directory}
        - name: config
          configMap: {name: lakecache-config}
        - name: policy
          configMap: {name: lakecache-policy}
        - name: trust
          projected:
            defaultMode: 0440
            sources:
              - secret: {name: lakecache-cluster, items: [{key: secret, path: secret}]}
              - secret: {name: lakecache-keys, items: [{key: keys.yaml, path: keys.yaml}]}
---
# It has no right in Kubernetes. Annotate it to give the nodes an identity in your cloud.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lakecache
