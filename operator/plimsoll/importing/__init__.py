"""`plimsoll import`: hand-written vLLM workloads become InferenceDeployments."""
