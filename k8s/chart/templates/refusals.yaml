{{- /* Mistakes whose cause the schema couldn't name. */ -}}

{{- $_ := required "config.mount must name what to cache, such as lake=hdfs://namenode:8020/warehouse" (first (.Values.config.mount | default list)) }}

{{- /* A variable outranks the config file, and the routers don't read it. */}}
{{- $set := list "id" "host" "advertise" "join" "cluster" "http" "grpc" "gossip" "admin" "dir" "policy" "secretfile" "keys" "draindelay" "logformat" }}
{{- if .Values.kerberos.enabled }}{{ $set = concat $set (list "hadoopconfdir" "hdfskeytab") }}{{ end }}
{{- range $key, $_ := .Values.config }}
{{- $bare := $key | lower | replace "-" "" | replace "_" "" }}
{{- if or (has $bare $set) (hasPrefix "tls" $bare) }}
{{- fail (printf "config.%s is set by the chart; see disks, policy, tls and kerberos in its values.yaml" $key) }}
{{- end }}
{{- end }}

{{- if and (not .Values.tls.secret) (or .Values.tls.clientAuth .Values.tls.serverName) }}
{{- fail "tls.clientAuth and tls.serverName need tls.secret" }}
{{- end }}

{{- range .Values.nodes.tolerations }}
{{- if and (eq (.effect | default "NoSchedule") "NoSchedule") (has (.key | default "") (list "" "node.kubernetes.io/unreachable" "node.kubernetes.io/not-ready")) }}
{{- fail "nodes.tolerations would put pods on dead machines, where they stop every rollout; name the keys of your own taints" }}
{{- end }}
{{- end }}

{{- if contains "\u0085" (toJson .Values) }}
{{- fail "a value holds the control character U+0085, which Helm would turn into a space" }}
{{- end }}
