apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lakecache

images:
  - name: localhost/lakecache # as "make image" names it
    newName: localhost/lakecache
    newTag: dev

resources:
  - namespace.yaml
  - secrets.yaml
  - nodes.yaml
  - sweeper.yaml
  - router.yaml
  - services.yaml
  - networkpolicy.yaml

configMapGenerator:
  # The name ends in a hash of the content, so a change restarts the nodes, one at a time.
  - name: lakecache-config
    files: [config/node.yaml]
  # The name stays, so a change reaches the running nodes.
  - name: lakecache-policy
    files: [config/policy.yaml]
    options: {disableNameSuffixHash: true}

labels:
  - pairs: {app.kubernetes.io/name: lakecache}
    includeSelectors: true
