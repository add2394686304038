# vLLM as it is often run without Plimsoll: the input of `plimsoll import` in docs/migrating.md.
apiVersion: apps/v1
kind: Deployment
metadata: {name: chat}
spec:
  replicas: 2
  selector: {matchLabels: {app: chat}}
  template:
    metadata: {labels: {app: chat}}
    spec:
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.19.0
          command: [vllm, serve, $(MODEL)]
          args: [--served-model-name, chat, --max_model_len=16384, --enable-auto-tool-choice, --tool-call-parser, llama3_json]
          env:
            - {name: MODEL, value: meta-llama/Llama-3.1-8B-Instruct}
            - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hub, key: token}}}
          resources: {limits: {nvidia.com/gpu: 1}}
          livenessProbe: {httpGet: {path: /health, port: 8000}, initialDelaySeconds: 30}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
---
apiVersion: v1
kind: Service
metadata: {name: chat}
spec:
  selector: {app: chat}
  ports: [{port: 80, targetPort: 8000}]
