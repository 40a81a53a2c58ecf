# The release refuses a folder that this checkout has used, so it gets another.
resources: [../release]
patches:
  - target: {kind: DaemonSet}
    patch: |
      - {op: replace, path: /spec/template/spec/initContainers/0/volumeMounts/0/subPath, value: rolled-back}
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: lakecache, namespace: lakecache}
      spec:
        template:
          spec:
            containers:
              - name: cachenode
                volumeMounts: [{mountPath: /var/cache/lakecache, subPath: rolled-back}]
