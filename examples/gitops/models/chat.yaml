# An HPA sets the count, so spec.replicas stays out of Git. It needs a metrics adapter: see docs/scaling.md.
apiVersion: plimsoll.dev/v1alpha1
kind: InferenceDeployment
metadata:
  name: chat
spec:
  model: {id: Qwen/Qwen3-8B, maxContext: 8192}
  traffic: {requestsPerSecond: 5}
  slo: {ttft: 500ms, tpot: 40ms}
  scaling: {mode: External}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: chat
spec:
  scaleTargetRef: {apiVersion: plimsoll.dev/v1alpha1, kind: InferenceDeployment, name: chat}
  minReplicas: 1
  maxReplicas: 8
  metrics:
    - type: External
      external:
        metric:
          name: plimsoll_recommended_replicas
          selector: {matchLabels: {deployment: chat}}
        target: {type: AverageValue, averageValue: "1"}
