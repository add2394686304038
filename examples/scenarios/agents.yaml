# A hundred agents, each with a long context of its own, of which a request changes only the end.
apiVersion: plimsoll.dev/v1alpha1
kind: InferenceDeployment
metadata: {name: agents}
spec:
  model: {id: meta-llama/Llama-3.1-70B-Instruct}
  scaling: {maxReplicas: 40}
  traffic:
    requestsPerSecond: 10
    requests: [{inputTokens: 30000, outputTokens: 500, sharedPrefixPercent: 90, distinctPrefixes: 100}]
