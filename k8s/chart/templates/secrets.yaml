{{- /* A hook, so that no secret is in the release's record, and the right to make one goes again. */ -}}
{{- define "lakecache.hook" -}}
{{ include "lakecache.metadata" (list . "lakecache-secrets") }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "lakecache.hook" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  template:
    metadata:
      labels: {{ include "lakecache.labels" "secrets" }}
    spec:
      serviceAccountName: lakecache-secrets
      restartPolicy: OnFailure
      {{- include "lakecache.fields" (pick .Values.routers "nodeSelector" "tolerations") | indent 6 }}
      {{- include "lakecache.pullSecrets" . | indent 6 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: create
          {{- include "lakecache.image" . | nindent 10 }}
          command: [podsetup, secrets]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 64Mi}
          {{- include "lakecache.confined" . | nindent 10 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "lakecache.hook" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "lakecache.hook" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "lakecache.hook" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lakecache-secrets}
subjects:
  - {kind: ServiceAccount, name: lakecache-secrets, namespace: {{ toJson .Release.Namespace }}}
