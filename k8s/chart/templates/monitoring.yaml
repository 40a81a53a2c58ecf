{{- $labels := merge (dict "app.kubernetes.io/name" "lakecache") .Values.monitoring.labels }}
{{- if .Values.monitoring.podMonitor }}
---
# One monitor makes one job, which is what the alerts and the dashboard take for a cluster.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: lakecache
  namespace: {{ toJson .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lakecache}
  podMetricsEndpoints:
    {{- range list "admin" "http" }}
    - port: {{ . }}
      interval: 15s
      {{- with $.Values.monitoring.tokenSecret }}
      authorization:
        credentials: {name: {{ toJson . }}, key: token}
      {{- end }}
      {{- with $.Values.tls.secret }}
      scheme: https
      tlsConfig:
        serverName: {{ include "lakecache.serverName" $ | toJson }}
        ca:
          secret: {name: {{ toJson . }}, key: ca.crt}
        {{- if $.Values.tls.clientAuth }}
        cert:
          secret: {name: {{ toJson . }}, key: tls.crt}
        keySecret: {name: {{ toJson . }}, key: tls.key}
        {{- end }}
      {{- end }}
    {{- end }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: lakecache
  namespace: {{ toJson .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: lakecache-dashboard
  namespace: {{ toJson .Release.Namespace }}
  labels: {{ merge dict $labels (dict "grafana_dashboard" "1") | toJson }}
data:
  lakecache.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
