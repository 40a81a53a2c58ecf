{{/*
Every value that a user gives goes through toJson, so that it stays text. test/real/manifests holds
these templates equal to k8s/base, whose comments give the reasons for what is here.
*/}}

{{/* metadata takes the root and a name. */}}
{{- define "lakecache.metadata" -}}
name: {{ index . 1 | toJson }}
namespace: {{ (first .).Release.Namespace | toJson }}
labels: {app.kubernetes.io/name: lakecache}
{{- end }}

{{/* labels takes a component. */}}
{{- define "lakecache.labels" -}}
{{ dict "app.kubernetes.io/name" "lakecache" "app.kubernetes.io/component" . | toJson }}
{{- end }}

{{/* fields writes those entries of a map that aren't empty. */}}
{{- define "lakecache.fields" -}}
{{- range $key, $value := . }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* items continues a list. */}}
{{- define "lakecache.items" -}}
{{- range . }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "lakecache.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | toJson }}
{{- include "lakecache.fields" (dict "imagePullPolicy" .Values.image.pullPolicy) }}
{{- end }}

{{- define "lakecache.pullSecrets" -}}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
  - name: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "lakecache.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "lakecache.serverName" -}}
{{ .Values.tls.serverName | default (printf "lakecache.%s.svc" .Release.Namespace) }}
{{- end }}

{{/* webhdfsPort is empty unless the config turns WebHDFS on. */}}
{{- define "lakecache.webhdfsPort" -}}
{{ with .Values.config.webhdfs }}{{ splitList ":" . | last | atoi }}{{ end }}
{{- end }}
