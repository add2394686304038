# The CRDs, the operator, the pools, then the models. Flux reads their health from status as it is.
# Replace the repository, its revision and the image with yours.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: plimsoll
  namespace: flux-system
spec:
  interval: 5m
  url: https://git.example.com/platform/plimsoll.git
  ref: {branch: main}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: plimsoll-crds
  namespace: flux-system
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: plimsoll}
  path: ./crds
  prune: false    # every model would go with them
  wait: true
  timeout: 2m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: plimsoll
  namespace: flux-system
spec:
  dependsOn: [{name: plimsoll-crds}]
  interval: 10m
  sourceRef: {kind: GitRepository, name: plimsoll}
  path: ./deploy
  images:
    - {name: plimsoll-operator, newName: registry.example.com/plimsoll-operator}
  prune: true
  wait: true
  timeout: 5m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: gpu-pools
  namespace: flux-system
spec:
  dependsOn: [{name: plimsoll}]
  interval: 10m
  sourceRef: {kind: GitRepository, name: plimsoll}
  path: ./examples/gitops/pools
  prune: true
  wait: true    # a pool is Ready once the operator has seen it
  timeout: 2m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: models
  namespace: flux-system
spec:
  dependsOn: [{name: gpu-pools}]
  interval: 10m
  retryInterval: 2m
  sourceRef: {kind: GitRepository, name: plimsoll}
  path: ./examples/gitops/models
  targetNamespace: models
  prune: true
  wait: true
  timeout: 30m    # a new node, the image and the weights
---
apiVersion: v1
kind: Namespace
metadata:
  name: models
