apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lakecache.metadata" (list . "lakecache-router") | nindent 2 }}
spec:
  replicas: {{ toJson .Values.routers.replicas }}
  selector:
    matchLabels: {{ include "lakecache.labels" "router" }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      {{- include "lakecache.podMetadata" (list . .Values.routers "router" "7080" dict) | nindent 6 }}
    spec:
      {{- include "lakecache.podSpec" (list . .Values.routers) | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ include "lakecache.labels" "router" }}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: affinity-router
          {{- include "lakecache.image" . | nindent 10 }}
          command: [affinity-router]
          env:
            - {name: LAKECACHE_HTTP, value: "0.0.0.0:7080"}
            - {name: LAKECACHE_GRPC, value: "0.0.0.0:7081"}
            - {name: LAKECACHE_GOSSIP, value: "0.0.0.0:7082"}
            {{- include "lakecache.env" . | nindent 12 }}
            {{- include "lakecache.items" .Values.routers.env | indent 12 }}
          ports:
            - {name: http, containerPort: 7080}
            - {name: grpc, containerPort: 7081}
            - {name: gossip, containerPort: 7082}
            - {name: gossip-udp, containerPort: 7082, protocol: UDP}
          readinessProbe:
            {{- include "lakecache.probe" (list . "http" 7080 "/readyz") | nindent 12 }}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            {{- include "lakecache.probe" (list . "http" 7080 "/healthz") | nindent 12 }}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.routers.resources }}
          {{- include "lakecache.confined" . | nindent 10 }}
          volumeMounts:
            - {name: trust, mountPath: /etc/lakecache/trust, readOnly: true}
            {{- include "lakecache.items" .Values.routers.volumeMounts | indent 12 }}
      volumes:
        {{- include "lakecache.trustVolume" . | nindent 8 }}
        {{- include "lakecache.items" .Values.routers.volumes | indent 8 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "lakecache.metadata" (list . "lakecache-router") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ include "lakecache.labels" "router" }}
