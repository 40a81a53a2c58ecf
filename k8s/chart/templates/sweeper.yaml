{{- $clusterName := print "lakecache-sweeper-" .Release.Namespace | toJson -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lakecache.metadata" (list . "lakecache-sweeper") | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{ include "lakecache.labels" "sweeper" }}
  template:
    metadata:
      labels: {{ include "lakecache.labels" "sweeper" }}
    spec:
      serviceAccountName: lakecache-sweeper
      {{- include "lakecache.fields" (pick .Values.routers "nodeSelector") | indent 6 }}
      {{- include "lakecache.pullSecrets" . | indent 6 }}
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
        {{- include "lakecache.items" .Values.routers.tolerations | indent 8 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sweep
          {{- include "lakecache.image" . | nindent 10 }}
          command: [podsetup, sweep]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          {{- include "lakecache.confined" . | nindent 10 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "lakecache.metadata" (list . "lakecache-sweeper") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "lakecache.metadata" (list . "lakecache-sweeper") | nindent 2 }}
rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [lakecache], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "lakecache.metadata" (list . "lakecache-sweeper") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lakecache-sweeper}
subjects:
  - {kind: ServiceAccount, name: lakecache-sweeper, namespace: {{ toJson .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  labels: {app.kubernetes.io/name: lakecache}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  labels: {app.kubernetes.io/name: lakecache}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}}
subjects:
  - {kind: ServiceAccount, name: lakecache-sweeper, namespace: {{ toJson .Release.Namespace }}}
