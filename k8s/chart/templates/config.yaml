apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "lakecache.metadata" (list . "lakecache-config") | nindent 2 }}
data:
  node.yaml: {{ toYaml .Values.config | printf "%s\n" | toJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "lakecache.metadata" (list . "lakecache-policy") | nindent 2 }}
data:
  policy.yaml: {{ toJson .Values.policy }}
