# Two reserved H100 nodes, and H200 nodes on demand for what they cannot hold.
# `plimsoll plan -f reserved.yaml` shows the bill; add `--traffic-factor 2` to see what runs out.
apiVersion: plimsoll.dev/v1alpha1
kind: GPUPool
metadata:
  name: h100
spec:
  gpu: H100-SXM
  nodeSelector: {cloud.google.com/gke-nodepool: h100}
  pricePerGPUHour: 2.80
  reservedNodes: 2
  maxNodes: 2
---
apiVersion: plimsoll.dev/v1alpha1
kind: GPUPool
metadata:
  name: h200
spec:
  gpu: H200-SXM
  nodeSelector: {cloud.google.com/gke-nodepool: h200}
  pricePerGPUHour: 4.50
  maxNodes: 6
---
apiVersion: plimsoll.dev/v1alpha1
kind: InferenceDeployment
metadata:
  name: assistant
  labels: {team: product}
spec:
  model: {id: meta-llama/Llama-3.3-70B-Instruct}
  precision: {weights: fp8}
  traffic: {requestsPerSecond: 25}
  slo: {ttft: 1s, tpot: 50ms}
---
apiVersion: plimsoll.dev/v1alpha1
kind: InferenceDeployment
metadata:
  name: search
  labels: {team: search}
spec:
  model: {id: meta-llama/Llama-3.1-8B-Instruct}
  traffic: {requestsPerSecond: 120}
  slo: {ttft: 500ms, tpot: 40ms}
