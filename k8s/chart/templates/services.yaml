apiVersion: v1
kind: Service
metadata:
  {{- include "lakecache.metadata" (list . "lakecache") | nindent 2 }}
spec:
  selector: {{ include "lakecache.labels" "node" }}
  {{- if semverCompare ">=1.34.0-0" .Capabilities.KubeVersion.Version }}
  trafficDistribution: PreferSameNode
  {{- else if semverCompare ">=1.31.0-0" .Capabilities.KubeVersion.Version }}
  trafficDistribution: PreferClose
  {{- end }}
  ports:
    - {name: s3, port: 7070, targetPort: s3}
    - {name: grpc, port: 7071, targetPort: grpc}
    {{- with include "lakecache.webhdfsPort" . }}
    - {name: webhdfs, port: {{ . }}}
    {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "lakecache.metadata" (list . "lakecache-router") | nindent 2 }}
spec:
  selector: {{ include "lakecache.labels" "router" }}
  ports:
    - {name: http, port: 7080, targetPort: http}
    - {name: grpc, port: 7081, targetPort: grpc}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "lakecache.metadata" (list . "lakecache-gossip") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ include "lakecache.labels" "node" }}
  ports:
    - {name: gossip, port: 7072, targetPort: gossip}
    - {name: gossip-udp, port: 7072, targetPort: gossip-udp, protocol: UDP}
