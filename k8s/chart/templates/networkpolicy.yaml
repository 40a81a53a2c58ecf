{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "lakecache.metadata" (list . "lakecache") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: lakecache}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: lakecache}
    - from:
        - namespaceSelector:
            matchLabels: {lakecache-client: "true"}
      ports: [{port: 7070}, {port: 7071}, {port: 7080}, {port: 7081}{{ with include "lakecache.webhdfsPort" . }}, {port: {{ . }}}{{ end }}]
    - from:
        - namespaceSelector:
            matchLabels: {lakecache-monitor: "true"}
      ports: [{port: 7073}, {port: 7080}]
{{- end }}
