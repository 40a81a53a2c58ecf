{{- $folders := list }}
{{- $diskMounts := list }}
{{- $diskVolumes := list }}
{{- range $i, $path := .Values.disks }}
{{- $suffix := ternary "" (printf "-%d" $i) (eq $i 0) }}
{{- $folders = append $folders (print "/var/cache/lakecache" $suffix) }}
{{- $diskMounts = append $diskMounts (dict "name" (print "disk" $suffix) "subPath" "lakecache" "mountPath" (last $folders)) }}
{{- $diskVolumes = append $diskVolumes (dict "name" (print "disk" $suffix) "hostPath" (dict "path" $path "type" "Directory")) }}
{{- end }}
{{- /* A running node takes up new mounts by itself. */}}
{{- $annotations := dict "kubectl.kubernetes.io/default-container" "cachenode" "checksum/config" (omit .Values.config "mount" | toJson | sha256sum) -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "lakecache.metadata" (list . "lakecache") | nindent 2 }}
spec:
  selector:
    matchLabels: {{ include "lakecache.labels" "node" }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: {{ toJson .Values.nodes.maxUnavailable }}, maxSurge: 0}
  minReadySeconds: 5
  template:
    metadata:
      {{- include "lakecache.podMetadata" (list . .Values.nodes "node" "7073" $annotations) | nindent 6 }}
    spec:
      serviceAccountName: {{ toJson .Values.serviceAccount.name }}
      {{- include "lakecache.podSpec" (list . .Values.nodes) | nindent 6 }}
      initContainers:
        - name: own-folder
          {{- include "lakecache.image" . | nindent 10 }}
          command: {{ concat (list "podsetup" "chown") $folders | toJson }}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 64Mi}
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts: {{ toJson $diskMounts }}
      containers:
        - name: cachenode
          {{- include "lakecache.image" . | nindent 10 }}
          command: [cachenode, --config=/etc/lakecache/config/node.yaml]
          env:
            - name: LAKECACHE_ID
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: LAKECACHE_HOST
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: LAKECACHE_HTTP, value: "0.0.0.0:7070"}
            - {name: LAKECACHE_GRPC, value: "0.0.0.0:7071"}
            - {name: LAKECACHE_GOSSIP, value: "0.0.0.0:7072"}
            - {name: LAKECACHE_ADMIN, value: "0.0.0.0:7073"}
            - {name: LAKECACHE_DIR, value: {{ join "\n" $folders | toJson }}}
            - {name: LAKECACHE_POLICY, value: /etc/lakecache/policy/policy.yaml}
            {{- include "lakecache.env" . | nindent 12 }}
            {{- if .Values.kerberos.enabled }}
            - {name: KRB5_CONFIG, value: /etc/lakecache/hadoop/krb5.conf}
            - {name: HADOOP_CONF_DIR, value: /etc/lakecache/hadoop}
            - {name: LAKECACHE_HDFS_KEYTAB, value: /etc/lakecache/kerberos/keytab}
            {{- end }}
            {{- include "lakecache.items" .Values.nodes.env | indent 12 }}
          envFrom:
            - secretRef: {name: lakecache-origin, optional: true}
          ports:
            - {name: s3, containerPort: 7070}
            - {name: grpc, containerPort: 7071}
            - {name: gossip, containerPort: 7072}
            - {name: gossip-udp, containerPort: 7072, protocol: UDP}
            - {name: admin, containerPort: 7073}
          startupProbe:
            {{- include "lakecache.probe" (list . "admin" 7073 "/healthz") | nindent 12 }}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 300
          readinessProbe:
            {{- include "lakecache.probe" (list . "admin" 7073 "/readyz") | nindent 12 }}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            {{- include "lakecache.probe" (list . "admin" 7073 "/healthz") | nindent 12 }}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.nodes.resources }}
          {{- include "lakecache.confined" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/lakecache/config, readOnly: true}
            - {name: policy, mountPath: /etc/lakecache/policy, readOnly: true}
            - {name: trust, mountPath: /etc/lakecache/trust, readOnly: true}
            {{- if .Values.kerberos.enabled }}
            - {name: hadoop, mountPath: /etc/lakecache/hadoop, readOnly: true}
            - {name: keytab, mountPath: /etc/lakecache/kerberos, readOnly: true}
            {{- end }}
            {{- include "lakecache.items" (concat $diskMounts .Values.nodes.volumeMounts) | indent 12 }}
      volumes:
        - name: config
          configMap: {name: lakecache-config}
        - name: policy
          configMap: {name: lakecache-policy}
        {{- include "lakecache.trustVolume" . | nindent 8 }}
        {{- if .Values.kerberos.enabled }}
        - name: hadoop
          configMap: {name: lakecache-hadoop}
        - name: keytab
          secret:
            secretName: lakecache-keytab
            defaultMode: 0440
            items: [{key: keytab, path: keytab}]
        {{- end }}
        {{- include "lakecache.items" (concat $diskVolumes .Values.nodes.volumes) | indent 8 }}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "lakecache.metadata" (list . .Values.serviceAccount.name) | nindent 2 }}
  {{- include "lakecache.fields" (pick .Values.serviceAccount "annotations") | indent 2 }}
{{- end }}
