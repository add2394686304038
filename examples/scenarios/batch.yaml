# Offline batch: nobody waits, so there are no latency targets, little headroom, and spot nodes will do.
apiVersion: plimsoll.dev/v1alpha1
kind: GPUPool
metadata:
  name: h100-spot
spec:
  gpu: H100-SXM
  nodeSelector: {karpenter.sh/nodepool: h100-spot}
  spot: true
  pricePerGPUHour: 1.20
  maxNodes: 4
---
apiVersion: plimsoll.dev/v1alpha1
kind: InferenceDeployment
metadata:
  name: summaries
spec:
  model: {id: Qwen/Qwen3-32B, maxContext: 8K}
  precision: {weights: cheapest, kvCache: cheapest}
  traffic:
    tokensPerDay: 450M    # output tokens, spread over the day
    requests: [{inputTokens: 3000, outputTokens: 300, spreadPercent: 50}]
  headroomPercent: 5
  placement: {allowSpot: true}
