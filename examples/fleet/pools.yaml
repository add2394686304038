# A GPUPool for each kind of GPU node that you have. Put in your own GPUs, node labels and prices.
# As written, these select the nodes of `plimsoll sandbox`.
apiVersion: plimsoll.dev/v1alpha1
kind: GPUPool
metadata:
  name: h100
spec:
  gpu: H100-SXM
  gpusPerNode: 8
  pricePerGPUHour: 2.80
  nodeSelector: {cloud.google.com/gke-nodepool: h100}
  # maxNodes: 4         # if a node autoscaler grows it
  # reservedNodes: 2    # nodes that you pay for, used or not
---
apiVersion: plimsoll.dev/v1alpha1
kind: GPUPool
metadata:
  name: h200
spec:
  gpu: H200-SXM
  gpusPerNode: 8
  pricePerGPUHour: 4.50
  nodeSelector: {cloud.google.com/gke-nodepool: h200}
