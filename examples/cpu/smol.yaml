# Small enough for the real vLLM on a CPU: `make demo-vllm` runs it.
apiVersion: plimsoll.dev/v1alpha1
kind: InferenceDeployment
metadata:
  name: smol
spec:
  model:
    id: HuggingFaceTB/SmolLM2-135M-Instruct
    maxContext: 2048
  traffic:
    requestsPerSecond: 0.5
    requests:
      - {inputTokens: 40, outputTokens: 20}
