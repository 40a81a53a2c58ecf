{{/* What nodes and routers have in common. */}}

{{/* podMetadata takes the root, the workload's values, its component, its metrics port and more annotations. */}}
{{- define "lakecache.podMetadata" -}}
{{- $values := index . 1 }}
{{- $annotations := merge (dict "prometheus.io/scrape" "true" "prometheus.io/port" (index . 3)) (last .) }}
{{- if (first .).Values.tls.secret }}{{ $_ := set $annotations "prometheus.io/scheme" "https" }}{{ end -}}
labels: {{ merge (include "lakecache.labels" (index . 2) | fromJson) $values.podLabels | toJson }}
annotations: {{ mergeOverwrite $annotations $values.podAnnotations | toJson }}
{{- end }}

{{/* podSpec takes the root and the workload's values. */}}
{{- define "lakecache.podSpec" -}}
automountServiceAccountToken: false
enableServiceLinks: false
terminationGracePeriodSeconds: 40
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- include "lakecache.fields" (pick (last .) "nodeSelector" "tolerations" "affinity" "priorityClassName") }}
{{- include "lakecache.pullSecrets" (first .) }}
{{- end }}

{{- define "lakecache.env" -}}
- name: LAKECACHE_ADVERTISE
  valueFrom: {fieldRef: {fieldPath: status.podIP}}
- {name: LAKECACHE_JOIN, value: "lakecache-gossip:7072"}
- {name: LAKECACHE_SECRET_FILE, value: /etc/lakecache/trust/secret}
- {name: LAKECACHE_KEYS, value: /etc/lakecache/trust/keys.yaml}
- {name: LAKECACHE_DRAIN_DELAY, value: 5s}
- {name: LAKECACHE_LOG_FORMAT, value: json}
- name: GOMEMLIMIT
  valueFrom: {resourceFieldRef: {resource: requests.memory}}
{{- if .Values.tls.secret }}
- {name: LAKECACHE_TLS_CERT, value: /etc/lakecache/trust/tls.crt}
- {name: LAKECACHE_TLS_KEY, value: /etc/lakecache/trust/tls.key}
- {name: LAKECACHE_TLS_CA, value: /etc/lakecache/trust/ca.crt}
- {name: LAKECACHE_TLS_SERVER_NAME, value: {{ include "lakecache.serverName" . | toJson }}}
- {name: LAKECACHE_TLS_CLIENT_AUTH, value: {{ toString .Values.tls.clientAuth | toJson }}}
{{- end }}
{{- end }}

{{- define "lakecache.trustVolume" -}}
- name: trust
  projected:
    defaultMode: 0440
    sources:
      - secret: {name: lakecache-cluster, items: [{key: secret, path: secret}]}
      - secret: {name: lakecache-keys, items: [{key: keys.yaml, path: keys.yaml}]}
      {{- with .Values.tls.secret }}
      - secret:
          name: {{ toJson . }}
          items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}, {key: ca.crt, path: ca.crt}]
      {{- end }}
{{- end }}

{{/* probe takes the root, a port's name, its number and a route. */}}
{{- define "lakecache.probe" -}}
{{- $tls := (first .).Values.tls }}
{{- if $tls.clientAuth -}}
exec: {command: [podsetup, probe, "https://127.0.0.1:{{ index . 2 }}{{ last . }}"]}
{{- else -}}
httpGet: {path: {{ last . }}, port: {{ index . 1 }}{{ if $tls.secret }}, scheme: HTTPS{{ end }}}
{{- end }}
{{- end }}
