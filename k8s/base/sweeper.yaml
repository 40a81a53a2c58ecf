# A dead machine's pod would count against the DaemonSet's maxUnavailable for ever, and stop every
# rollout. While one is under way, the sweeper removes such pods.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lakecache-sweeper
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: sweeper}
  template:
    metadata:
      labels: {app.kubernetes.io/component: sweeper}
    spec:
      serviceAccountName: lakecache-sweeper
      nodeSelector: {kubernetes.io/os: linux}
      # If the dead machine is its own, it moves without the usual five minutes' wait.
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sweep
          image: localhost/lakecache
          command: [podsetup, sweep]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lakecache-sweeper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lakecache-sweeper
rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [lakecache], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lakecache-sweeper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lakecache-sweeper}
subjects:
  - {kind: ServiceAccount, name: lakecache-sweeper}
---
# These two names end in the namespace, so that each installation has its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lakecache-sweeper-lakecache
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lakecache-sweeper-lakecache
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lakecache-sweeper-lakecache}
subjects:
  - {kind: ServiceAccount, name: lakecache-sweeper}
