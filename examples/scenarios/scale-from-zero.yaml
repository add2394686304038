# A pool with no nodes until a model needs one. The node autoscaler acts on the pending pods.
apiVersion: plimsoll.dev/v1alpha1
kind: GPUPool
metadata:
  name: h100-single
spec:
  gpu: H100-SXM
  gpusPerNode: 1    # new nodes are paid for whole, so small ones suit small models
  nodeSelector: {cloud.google.com/gke-nodepool: h100-single}    # a label that the autoscaler knows
  maxNodes: 4
---
apiVersion: plimsoll.dev/v1alpha1
kind: InferenceDeployment
metadata:
  name: assistant
spec:
  model: {id: openai/gpt-oss-20b}
  traffic: {requestsPerSecond: 1}
  slo: {ttft: 1s}
  scaling: {minReplicas: 0}    # idle, it gives the node back; a request wakes it
