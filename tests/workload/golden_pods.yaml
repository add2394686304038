plain:
  metadata:
    annotations:
      kubectl.kubernetes.io/default-container: vllm
      cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp,home,cache
      plimsoll.dev/resource: chat
      plimsoll.dev/model-shape: '{"v":1,"family":"llama","hidden_size":4096,"vocab_size":128256,"max_context":131072,"groups":[{"indices":[[0,32,1]],"attention":{"heads":32,"kv_heads":8,"head_size":128},"mlp":{"intermediate_size":14336},"vector_parameters":8192}],"extra_parameters":4096,"rotary_values":16777216,"checkpoint_bytes":16060522496}'
      plimsoll.dev/template-hash: 8b6011fc54eb
    labels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/component: model-server
      app.kubernetes.io/managed-by: plimsoll
      plimsoll.dev/deployment: chat
      plimsoll.dev/role: server
      plimsoll.dev/shape: '123e45'
  spec:
    containers:
    - name: vllm
      image: vllm/vllm-openai:v0.35.0
      command:
      - vllm
      - serve
      args:
      - meta-llama/Llama-3.1-8B-Instruct
      - --served-model-name
      - meta-llama/Llama-3.1-8B-Instruct
      - --port
      - '8000'
      - --tensor-parallel-size
      - '2'
      - --max-model-len
      - '8192'
      - --gpu-memory-utilization
      - '0.9'
      - --max-num-seqs
      - '512'
      - --max-num-batched-tokens
      - '8192'
      - --no-enable-extensible-kv-cache
      - --shutdown-timeout
      - '120'
      - --disable-access-log-for-endpoints
      - /health,/metrics
      env:
      - name: HOME
        value: /home/vllm
      - name: USER
        value: vllm
      - name: HF_HOME
        value: /home/vllm/.cache/huggingface
      - name: VLLM_CACHE_ROOT
        value: /home/vllm/.cache/vllm
      - name: VLLM_NO_USAGE_STATS
        value: '1'
      ports:
      - name: http
        containerPort: 8000
        protocol: TCP
      startupProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 192
      readinessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      livenessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 12
      lifecycle:
        preStop:
          exec:
            command:
            - sleep
            - '10'
        postStart:
          exec:
            command:
            - /bin/sh
            - -c
            - find /dev/shm -mindepth 1 -mmin +0.1 -delete || true
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
      resources:
        requests:
          cpu: '4'
          memory: 18Gi
          ephemeral-storage: 26Gi
          nvidia.com/gpu: '2'
        limits:
          nvidia.com/gpu: '2'
      volumeMounts:
      - name: shm
        mountPath: /dev/shm
      - name: tmp
        mountPath: /tmp
      - name: home
        mountPath: /home/vllm
      - name: cache
        mountPath: /home/vllm/.cache
    volumes:
    - emptyDir:
        medium: Memory
        sizeLimit: 4Gi
      name: shm
    - emptyDir: {}
      name: tmp
    - emptyDir: {}
      name: home
    - emptyDir: {}
      name: cache
    enableServiceLinks: false
    automountServiceAccountToken: false
    terminationGracePeriodSeconds: 150
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      runAsGroup: 0
      fsGroup: 2000
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile:
        type: RuntimeDefault
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
      effect: NoSchedule
    - key: team
      operator: Exists
    affinity:
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            namespaceSelector: {}
            labelSelector:
              matchExpressions:
              - key: plimsoll.dev/deployment
                operator: Exists
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: nvidia.com/gpu.sharing-strategy
              operator: NotIn
              values:
              - mps
              - time-slicing
            - key: nvidia.com/cuda.driver-version.major
              operator: NotIn
              values:
              - '450'
              - '460'
              - '470'
              - '510'
              - '515'
              - '520'
              - '525'
              - '530'
              - '535'
              - '545'
              - '550'
              - '555'
              - '560'
              - '565'
              - '570'
              - '575'
            - key: nvidia.com/gpu.product
              operator: NotIn
              values:
              - NVIDIA-H100-80GB-HBM3-MIG-1g.10gb
              - NVIDIA-H100-80GB-HBM3-MIG-1g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-2g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-3g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-4g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-7g.80gb
            - key: cloud.google.com/gke-gpu-partition-size
              operator: DoesNotExist
    topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    nodeSelector:
      cloud.google.com/gke-nodepool: h100
across nodes:
  metadata:
    annotations:
      kubectl.kubernetes.io/default-container: vllm
      cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp,home,cache
      plimsoll.dev/resource: chat
      plimsoll.dev/model-shape: '{"v":1,"family":"llama","hidden_size":4096,"vocab_size":128256,"max_context":131072,"groups":[{"indices":[[0,32,1]],"attention":{"heads":32,"kv_heads":8,"head_size":128},"mlp":{"intermediate_size":14336},"vector_parameters":8192}],"extra_parameters":4096,"rotary_values":16777216,"checkpoint_bytes":16060522496}'
      plimsoll.dev/template-hash: bab10f22fe6f
    labels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/component: model-server
      app.kubernetes.io/managed-by: plimsoll
      plimsoll.dev/deployment: chat
      plimsoll.dev/role: server
      plimsoll.dev/shape: '123e45'
  spec:
    containers:
    - name: vllm
      image: vllm/vllm-openai:v0.35.0
      command:
      - vllm
      - serve
      args:
      - meta-llama/Llama-3.1-8B-Instruct
      - --served-model-name
      - meta-llama/Llama-3.1-8B-Instruct
      - --port
      - '8000'
      - --tensor-parallel-size
      - '8'
      - --pipeline-parallel-size
      - '2'
      - --nnodes
      - '2'
      - --node-rank
      - '0'
      - --master-addr
      - $(LWS_LEADER_ADDRESS)
      - --distributed-timeout-seconds
      - '3600'
      - --max-model-len
      - '8192'
      - --gpu-memory-utilization
      - '0.9'
      - --max-num-seqs
      - '512'
      - --max-num-batched-tokens
      - '8192'
      - --no-enable-extensible-kv-cache
      - --shutdown-timeout
      - '120'
      - --disable-access-log-for-endpoints
      - /health,/metrics
      env:
      - name: HOME
        value: /home/vllm
      - name: USER
        value: vllm
      - name: HF_HOME
        value: /home/vllm/.cache/huggingface
      - name: VLLM_CACHE_ROOT
        value: /home/vllm/.cache/vllm
      - name: VLLM_NO_USAGE_STATS
        value: '1'
      - name: VLLM_HOST_IP
        valueFrom:
          fieldRef:
            fieldPath: status.podIP
      ports:
      - name: http
        containerPort: 8000
        protocol: TCP
      startupProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 192
      readinessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      livenessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 12
      lifecycle:
        preStop:
          exec:
            command:
            - sleep
            - '10'
        postStart:
          exec:
            command:
            - /bin/sh
            - -c
            - find /dev/shm -mindepth 1 -mmin +0.1 -delete || true
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
      resources:
        requests:
          cpu: '10'
          memory: 54Gi
          ephemeral-storage: 26Gi
          nvidia.com/gpu: '8'
        limits:
          nvidia.com/gpu: '8'
      volumeMounts:
      - name: shm
        mountPath: /dev/shm
      - name: tmp
        mountPath: /tmp
      - name: home
        mountPath: /home/vllm
      - name: cache
        mountPath: /home/vllm/.cache
    volumes:
    - emptyDir:
        medium: Memory
        sizeLimit: 16Gi
      name: shm
    - emptyDir: {}
      name: tmp
    - emptyDir: {}
      name: home
    - emptyDir: {}
      name: cache
    enableServiceLinks: false
    automountServiceAccountToken: false
    terminationGracePeriodSeconds: 150
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      runAsGroup: 0
      fsGroup: 2000
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile:
        type: RuntimeDefault
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
      effect: NoSchedule
    - key: team
      operator: Exists
    affinity:
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: topology.kubernetes.io/zone
            labelSelector:
              matchLabels:
                plimsoll.dev/deployment: chat
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: nvidia.com/gpu.sharing-strategy
              operator: NotIn
              values:
              - mps
              - time-slicing
            - key: nvidia.com/cuda.driver-version.major
              operator: NotIn
              values:
              - '450'
              - '460'
              - '470'
              - '510'
              - '515'
              - '520'
              - '525'
              - '530'
              - '535'
              - '545'
              - '550'
              - '555'
              - '560'
              - '565'
              - '570'
              - '575'
            - key: nvidia.com/gpu.product
              operator: NotIn
              values:
              - NVIDIA-H100-80GB-HBM3-MIG-1g.10gb
              - NVIDIA-H100-80GB-HBM3-MIG-1g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-2g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-3g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-4g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-7g.80gb
            - key: cloud.google.com/gke-gpu-partition-size
              operator: DoesNotExist
    nodeSelector:
      cloud.google.com/gke-nodepool: h100
on a slice:
  metadata:
    annotations:
      kubectl.kubernetes.io/default-container: vllm
      cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp,home,cache
      plimsoll.dev/resource: chat
      plimsoll.dev/model-shape: '{"v":1,"family":"llama","hidden_size":4096,"vocab_size":128256,"max_context":131072,"groups":[{"indices":[[0,32,1]],"attention":{"heads":32,"kv_heads":8,"head_size":128},"mlp":{"intermediate_size":14336},"vector_parameters":8192}],"extra_parameters":4096,"rotary_values":16777216,"checkpoint_bytes":16060522496}'
      plimsoll.dev/template-hash: f16e1914cbab
    labels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/component: model-server
      app.kubernetes.io/managed-by: plimsoll
      plimsoll.dev/deployment: chat
      plimsoll.dev/role: server
      plimsoll.dev/shape: '123e45'
  spec:
    containers:
    - name: vllm
      image: vllm/vllm-openai:v0.35.0
      command:
      - vllm
      - serve
      args:
      - meta-llama/Llama-3.1-8B-Instruct
      - --served-model-name
      - meta-llama/Llama-3.1-8B-Instruct
      - --port
      - '8000'
      - --tensor-parallel-size
      - '1'
      - --max-model-len
      - '8192'
      - --gpu-memory-utilization
      - '0.9'
      - --max-num-seqs
      - '512'
      - --max-num-batched-tokens
      - '8192'
      - --no-enable-extensible-kv-cache
      - --shutdown-timeout
      - '120'
      - --disable-access-log-for-endpoints
      - /health,/metrics
      env:
      - name: HOME
        value: /home/vllm
      - name: USER
        value: vllm
      - name: HF_HOME
        value: /home/vllm/.cache/huggingface
      - name: VLLM_CACHE_ROOT
        value: /home/vllm/.cache/vllm
      - name: VLLM_NO_USAGE_STATS
        value: '1'
      ports:
      - name: http
        containerPort: 8000
        protocol: TCP
      startupProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 192
      readinessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      livenessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 12
      lifecycle:
        preStop:
          exec:
            command:
            - sleep
            - '10'
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
      resources:
        requests:
          cpu: '2'
          memory: 8Gi
          ephemeral-storage: 26Gi
          nvidia.com/mig-3g.40gb: '1'
        limits:
          nvidia.com/mig-3g.40gb: '1'
      volumeMounts:
      - name: shm
        mountPath: /dev/shm
      - name: tmp
        mountPath: /tmp
      - name: home
        mountPath: /home/vllm
      - name: cache
        mountPath: /home/vllm/.cache
    volumes:
    - emptyDir:
        medium: Memory
        sizeLimit: 2Gi
      name: shm
    - emptyDir: {}
      name: tmp
    - emptyDir: {}
      name: home
    - emptyDir: {}
      name: cache
    enableServiceLinks: false
    automountServiceAccountToken: false
    terminationGracePeriodSeconds: 150
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      runAsGroup: 0
      fsGroup: 2000
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile:
        type: RuntimeDefault
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
      effect: NoSchedule
    - key: team
      operator: Exists
    affinity:
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            namespaceSelector: {}
            labelSelector:
              matchExpressions:
              - key: plimsoll.dev/deployment
                operator: Exists
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: nvidia.com/gpu.sharing-strategy
              operator: NotIn
              values:
              - mps
              - time-slicing
            - key: nvidia.com/cuda.driver-version.major
              operator: NotIn
              values:
              - '450'
              - '460'
              - '470'
              - '510'
              - '515'
              - '520'
              - '525'
              - '530'
              - '535'
              - '545'
              - '550'
              - '555'
              - '560'
              - '565'
              - '570'
              - '575'
    topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    nodeSelector:
      cloud.google.com/gke-nodepool: h100
customised:
  metadata:
    annotations:
      kubectl.kubernetes.io/default-container: vllm
      cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp,home
      plimsoll.dev/resource: chat
      plimsoll.dev/model-shape: '{"v":1,"family":"llama","hidden_size":4096,"vocab_size":128256,"max_context":131072,"groups":[{"indices":[[0,32,1]],"attention":{"heads":32,"kv_heads":8,"head_size":128},"mlp":{"intermediate_size":14336},"vector_parameters":8192}],"extra_parameters":4096,"rotary_values":16777216,"checkpoint_bytes":16060522496}'
      plimsoll.dev/template-hash: befd65094045
    labels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/component: model-server
      app.kubernetes.io/managed-by: plimsoll
      plimsoll.dev/deployment: chat
      plimsoll.dev/role: server
      plimsoll.dev/shape: '123e45'
  spec:
    containers:
    - name: vllm
      image: vllm/vllm-openai:v0.10.0
      command:
      - vllm
      - serve
      args:
      - /models/llama
      - --served-model-name
      - meta-llama/Llama-3.1-8B-Instruct
      - --port
      - '8000'
      - --tensor-parallel-size
      - '1'
      - --max-model-len
      - '8192'
      - --gpu-memory-utilization
      - '0.9'
      - --max-num-seqs
      - '512'
      - --max-num-batched-tokens
      - '8192'
      - --quantization
      - fp8
      - --kv-cache-dtype
      - fp8
      - --enable-chunked-prefill
      - --disable-log-requests
      - --enable-lora
      env:
      - name: HOME
        value: /home/vllm
      - name: USER
        value: vllm
      - name: HF_HOME
        value: /home/vllm/.cache/huggingface
      - name: VLLM_CACHE_ROOT
        value: /home/vllm/.cache/vllm
      - name: VLLM_NO_USAGE_STATS
        value: '1'
      - name: HF_TOKEN
        valueFrom:
          secretKeyRef:
            name: hf
            key: token
      - name: A
        value: b
      ports:
      - name: http
        containerPort: 8000
        protocol: TCP
      startupProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 192
      readinessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      livenessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 12
      lifecycle:
        preStop:
          exec:
            command:
            - sleep
            - '60'
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
      resources:
        requests:
          cpu: '3'
          memory: 8Gi
          ephemeral-storage: 10Gi
          nvidia.com/gpu: '1'
        limits:
          nvidia.com/gpu: '1'
          memory: 8Gi
      volumeMounts:
      - name: shm
        mountPath: /dev/shm
      - name: tmp
        mountPath: /tmp
      - name: home
        mountPath: /home/vllm
      - name: cache
        mountPath: /home/vllm/.cache
      - name: weights
        mountPath: /models
        readOnly: true
    volumes:
    - emptyDir:
        medium: Memory
        sizeLimit: 2Gi
      name: shm
    - emptyDir: {}
      name: tmp
    - emptyDir: {}
      name: home
    - persistentVolumeClaim:
        claimName: cache
      name: cache
    - persistentVolumeClaim:
        claimName: models
        readOnly: true
      name: weights
    enableServiceLinks: false
    automountServiceAccountToken: false
    terminationGracePeriodSeconds: 200
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      runAsGroup: 0
      fsGroup: 2000
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile:
        type: RuntimeDefault
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
      effect: NoSchedule
    - key: team
      operator: Exists
    affinity:
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            namespaceSelector: {}
            labelSelector:
              matchExpressions:
              - key: plimsoll.dev/deployment
                operator: Exists
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: nvidia.com/gpu.sharing-strategy
              operator: NotIn
              values:
              - mps
              - time-slicing
            - key: nvidia.com/cuda.driver-version.major
              operator: NotIn
              values:
              - '450'
              - '460'
              - '470'
              - '510'
              - '515'
              - '520'
            - key: nvidia.com/gpu.product
              operator: NotIn
              values:
              - NVIDIA-H100-80GB-HBM3-MIG-1g.10gb
              - NVIDIA-H100-80GB-HBM3-MIG-1g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-2g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-3g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-4g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-7g.80gb
            - key: cloud.google.com/gke-gpu-partition-size
              operator: DoesNotExist
    topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    nodeSelector:
      cloud.google.com/gke-nodepool: h100
from a bucket:
  metadata:
    annotations:
      kubectl.kubernetes.io/default-container: vllm
      cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp,home,cache
      plimsoll.dev/resource: chat
      plimsoll.dev/model-shape: '{"v":1,"family":"llama","hidden_size":4096,"vocab_size":128256,"max_context":131072,"groups":[{"indices":[[0,32,1]],"attention":{"heads":32,"kv_heads":8,"head_size":128},"mlp":{"intermediate_size":14336},"vector_parameters":8192}],"extra_parameters":4096,"rotary_values":16777216,"checkpoint_bytes":16060522496}'
      plimsoll.dev/template-hash: 39f722f72b40
    labels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/component: model-server
      app.kubernetes.io/managed-by: plimsoll
      plimsoll.dev/deployment: chat
      plimsoll.dev/role: server
      plimsoll.dev/shape: '123e45'
  spec:
    containers:
    - name: vllm
      image: vllm/vllm-openai:v0.35.0
      command:
      - vllm
      - serve
      args:
      - s3://models/llama
      - --served-model-name
      - meta-llama/Llama-3.1-8B-Instruct
      - --port
      - '8000'
      - --tensor-parallel-size
      - '2'
      - --max-model-len
      - '8192'
      - --gpu-memory-utilization
      - '0.9'
      - --max-num-seqs
      - '512'
      - --max-num-batched-tokens
      - '8192'
      - --load-format
      - runai_streamer
      - --no-enable-extensible-kv-cache
      - --shutdown-timeout
      - '120'
      - --disable-access-log-for-endpoints
      - /health,/metrics
      env:
      - name: HOME
        value: /home/vllm
      - name: USER
        value: vllm
      - name: HF_HOME
        value: /home/vllm/.cache/huggingface
      - name: VLLM_CACHE_ROOT
        value: /home/vllm/.cache/vllm
      - name: VLLM_NO_USAGE_STATS
        value: '1'
      ports:
      - name: http
        containerPort: 8000
        protocol: TCP
      startupProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 192
      readinessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      livenessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 12
      lifecycle:
        preStop:
          exec:
            command:
            - sleep
            - '10'
        postStart:
          exec:
            command:
            - /bin/sh
            - -c
            - find /dev/shm -mindepth 1 -mmin +0.1 -delete || true
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
      resources:
        requests:
          cpu: '4'
          memory: 18Gi
          ephemeral-storage: 10Gi
          nvidia.com/gpu: '2'
        limits:
          nvidia.com/gpu: '2'
      volumeMounts:
      - name: shm
        mountPath: /dev/shm
      - name: tmp
        mountPath: /tmp
      - name: home
        mountPath: /home/vllm
      - name: cache
        mountPath: /home/vllm/.cache
    volumes:
    - emptyDir:
        medium: Memory
        sizeLimit: 4Gi
      name: shm
    - emptyDir: {}
      name: tmp
    - emptyDir: {}
      name: home
    - emptyDir: {}
      name: cache
    enableServiceLinks: false
    automountServiceAccountToken: false
    terminationGracePeriodSeconds: 150
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      runAsGroup: 0
      fsGroup: 2000
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile:
        type: RuntimeDefault
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
      effect: NoSchedule
    - key: team
      operator: Exists
    affinity:
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            namespaceSelector: {}
            labelSelector:
              matchExpressions:
              - key: plimsoll.dev/deployment
                operator: Exists
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: nvidia.com/gpu.sharing-strategy
              operator: NotIn
              values:
              - mps
              - time-slicing
            - key: nvidia.com/cuda.driver-version.major
              operator: NotIn
              values:
              - '450'
              - '460'
              - '470'
              - '510'
              - '515'
              - '520'
              - '525'
              - '530'
              - '535'
              - '545'
              - '550'
              - '555'
              - '560'
              - '565'
              - '570'
              - '575'
            - key: nvidia.com/gpu.product
              operator: NotIn
              values:
              - NVIDIA-H100-80GB-HBM3-MIG-1g.10gb
              - NVIDIA-H100-80GB-HBM3-MIG-1g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-2g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-3g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-4g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-7g.80gb
            - key: cloud.google.com/gke-gpu-partition-size
              operator: DoesNotExist
    topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    nodeSelector:
      cloud.google.com/gke-nodepool: h100
with an API key:
  metadata:
    annotations:
      kubectl.kubernetes.io/default-container: vllm
      cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp,home,cache
      plimsoll.dev/resource: chat
      plimsoll.dev/model-shape: '{"v":1,"family":"llama","hidden_size":4096,"vocab_size":128256,"max_context":131072,"groups":[{"indices":[[0,32,1]],"attention":{"heads":32,"kv_heads":8,"head_size":128},"mlp":{"intermediate_size":14336},"vector_parameters":8192}],"extra_parameters":4096,"rotary_values":16777216,"checkpoint_bytes":16060522496}'
      plimsoll.dev/template-hash: c33b144d584c
    labels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/component: model-server
      app.kubernetes.io/managed-by: plimsoll
      plimsoll.dev/deployment: chat
      plimsoll.dev/role: server
      plimsoll.dev/shape: '123e45'
  spec:
    containers:
    - name: vllm
      image: vllm/vllm-openai:v0.35.0
      command:
      - vllm
      - serve
      args:
      - meta-llama/Llama-3.1-8B-Instruct
      - --served-model-name
      - meta-llama/Llama-3.1-8B-Instruct
      - --port
      - '8000'
      - --tensor-parallel-size
      - '2'
      - --max-model-len
      - '8192'
      - --gpu-memory-utilization
      - '0.9'
      - --max-num-seqs
      - '512'
      - --max-num-batched-tokens
      - '8192'
      - --no-enable-extensible-kv-cache
      - --shutdown-timeout
      - '120'
      - --disable-access-log-for-endpoints
      - /health,/metrics
      env:
      - name: HOME
        value: /home/vllm
      - name: USER
        value: vllm
      - name: HF_HOME
        value: /home/vllm/.cache/huggingface
      - name: VLLM_CACHE_ROOT
        value: /home/vllm/.cache/vllm
      - name: VLLM_NO_USAGE_STATS
        value: '1'
      - name: VLLM_API_KEY
        valueFrom:
          secretKeyRef:
            name: keys
            key: chat
      ports:
      - name: http
        containerPort: 8000
        protocol: TCP
      startupProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 192
      readinessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      livenessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 12
      lifecycle:
        preStop:
          exec:
            command:
            - sleep
            - '10'
        postStart:
          exec:
            command:
            - /bin/sh
            - -c
            - find /dev/shm -mindepth 1 -mmin +0.1 -delete || true
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
      resources:
        requests:
          cpu: '4'
          memory: 18Gi
          ephemeral-storage: 26Gi
          nvidia.com/gpu: '2'
        limits:
          nvidia.com/gpu: '2'
      volumeMounts:
      - name: shm
        mountPath: /dev/shm
      - name: tmp
        mountPath: /tmp
      - name: home
        mountPath: /home/vllm
      - name: cache
        mountPath: /home/vllm/.cache
    volumes:
    - emptyDir:
        medium: Memory
        sizeLimit: 4Gi
      name: shm
    - emptyDir: {}
      name: tmp
    - emptyDir: {}
      name: home
    - emptyDir: {}
      name: cache
    enableServiceLinks: false
    automountServiceAccountToken: false
    terminationGracePeriodSeconds: 150
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      runAsGroup: 0
      fsGroup: 2000
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile:
        type: RuntimeDefault
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
      effect: NoSchedule
    - key: team
      operator: Exists
    affinity:
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            namespaceSelector: {}
            labelSelector:
              matchExpressions:
              - key: plimsoll.dev/deployment
                operator: Exists
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: nvidia.com/gpu.sharing-strategy
              operator: NotIn
              values:
              - mps
              - time-slicing
            - key: nvidia.com/cuda.driver-version.major
              operator: NotIn
              values:
              - '450'
              - '460'
              - '470'
              - '510'
              - '515'
              - '520'
              - '525'
              - '530'
              - '535'
              - '545'
              - '550'
              - '555'
              - '560'
              - '565'
              - '570'
              - '575'
            - key: nvidia.com/gpu.product
              operator: NotIn
              values:
              - NVIDIA-H100-80GB-HBM3-MIG-1g.10gb
              - NVIDIA-H100-80GB-HBM3-MIG-1g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-2g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-3g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-4g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-7g.80gb
            - key: cloud.google.com/gke-gpu-partition-size
              operator: DoesNotExist
    topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    nodeSelector:
      cloud.google.com/gke-nodepool: h100
plain, version 2:
  metadata:
    annotations:
      kubectl.kubernetes.io/default-container: vllm
      cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp,home,cache
      plimsoll.dev/plimsoll_drain.py: "\"\"\"vLLM aborts requests that arrive after SIGTERM, so kept-alive connections\
        \ must be gone by then.\"\"\"\n\nimport os\nimport time\nfrom typing import Any\n\n\nclass Middleware:\n\
        \    \"\"\"Has each answer close its connection, once the preStop hook has begun.\"\"\"\n\n    def __init__(self,\
        \ app: Any) -> None:\n        self.app, self.started = app, time.time()\n\n    def is_draining(self) ->\
        \ bool:\n        try:  # the file outlives a restart\n            return os.stat(\"/tmp/plimsoll-draining\"\
        ).st_mtime >= self.started\n        except OSError:\n            return False\n\n    async def __call__(self,\
        \ scope: Any, receive: Any, send: Any) -> None:\n        async def closing(message: Any) -> None:\n    \
        \        if message[\"type\"] == \"http.response.start\":\n                headers = list(message.get(\"\
        headers\", ()))\n                # The headers of a stream go out before it is known whether it ends in\
        \ a drain.\n                if self.is_draining() or b\"content-length\" not in dict(headers):\n       \
        \             message = {**message, \"headers\": [*headers, (b\"connection\", b\"close\")]}\n          \
        \  await send(message)\n\n        await self.app(scope, receive, closing)\n"
      plimsoll.dev/resource: chat
      plimsoll.dev/model-shape: '{"v":1,"family":"llama","hidden_size":4096,"vocab_size":128256,"max_context":131072,"groups":[{"indices":[[0,32,1]],"attention":{"heads":32,"kv_heads":8,"head_size":128},"mlp":{"intermediate_size":14336},"vector_parameters":8192}],"extra_parameters":4096,"rotary_values":16777216,"checkpoint_bytes":16060522496}'
      plimsoll.dev/template-hash: 0846fe6225a5
    labels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/component: model-server
      app.kubernetes.io/managed-by: plimsoll
      plimsoll.dev/deployment: chat
      plimsoll.dev/role: server
      plimsoll.dev/shape: '123e45'
  spec:
    containers:
    - name: vllm
      image: vllm/vllm-openai:v0.35.0
      command:
      - vllm
      - serve
      args:
      - meta-llama/Llama-3.1-8B-Instruct
      - --served-model-name
      - meta-llama/Llama-3.1-8B-Instruct
      - --port
      - '8000'
      - --tensor-parallel-size
      - '2'
      - --max-model-len
      - '8192'
      - --gpu-memory-utilization
      - '0.9'
      - --max-num-seqs
      - '512'
      - --max-num-batched-tokens
      - '8192'
      - --no-enable-extensible-kv-cache
      - --shutdown-timeout
      - '120'
      - --disable-access-log-for-endpoints
      - /health,/metrics
      - --middleware
      - plimsoll_drain.Middleware
      env:
      - name: HOME
        value: /home/vllm
      - name: USER
        value: vllm
      - name: HF_HOME
        value: /home/vllm/.cache/huggingface
      - name: VLLM_CACHE_ROOT
        value: /home/vllm/.cache/vllm
      - name: VLLM_NO_USAGE_STATS
        value: '1'
      - name: PYTHONPATH
        value: /plimsoll
      ports:
      - name: http
        containerPort: 8000
        protocol: TCP
      startupProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 192
      readinessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      livenessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 12
      lifecycle:
        preStop:
          exec:
            command:
            - /bin/sh
            - -c
            - touch /tmp/plimsoll-draining; sleep 10
        postStart:
          exec:
            command:
            - /bin/sh
            - -c
            - find /dev/shm -mindepth 1 -mmin +0.1 -delete || true
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
      resources:
        requests:
          cpu: '4'
          memory: 18Gi
          ephemeral-storage: 26Gi
          nvidia.com/gpu: '2'
        limits:
          nvidia.com/gpu: '2'
      volumeMounts:
      - name: shm
        mountPath: /dev/shm
      - name: tmp
        mountPath: /tmp
      - name: home
        mountPath: /home/vllm
      - name: cache
        mountPath: /home/vllm/.cache
      - name: plimsoll
        mountPath: /plimsoll
        readOnly: true
    volumes:
    - emptyDir:
        medium: Memory
        sizeLimit: 4Gi
      name: shm
    - emptyDir: {}
      name: tmp
    - emptyDir: {}
      name: home
    - emptyDir: {}
      name: cache
    - name: plimsoll
      downwardAPI:
        items:
        - path: plimsoll_drain.py
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.annotations['plimsoll.dev/plimsoll_drain.py']
    enableServiceLinks: false
    automountServiceAccountToken: false
    terminationGracePeriodSeconds: 150
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      runAsGroup: 0
      fsGroup: 2000
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile:
        type: RuntimeDefault
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
      effect: NoSchedule
    - key: team
      operator: Exists
    affinity:
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            namespaceSelector: {}
            labelSelector:
              matchExpressions:
              - key: plimsoll.dev/deployment
                operator: Exists
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: nvidia.com/gpu.sharing-strategy
              operator: NotIn
              values:
              - mps
              - time-slicing
            - key: nvidia.com/cuda.driver-version.major
              operator: NotIn
              values:
              - '450'
              - '460'
              - '470'
              - '510'
              - '515'
              - '520'
              - '525'
              - '530'
              - '535'
              - '545'
              - '550'
              - '555'
              - '560'
              - '565'
              - '570'
              - '575'
            - key: nvidia.com/gpu.product
              operator: NotIn
              values:
              - NVIDIA-H100-80GB-HBM3-MIG-1g.10gb
              - NVIDIA-H100-80GB-HBM3-MIG-1g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-2g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-3g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-4g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-7g.80gb
            - key: cloud.google.com/gke-gpu-partition-size
              operator: DoesNotExist
    topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    nodeSelector:
      cloud.google.com/gke-nodepool: h100
across nodes, version 2:
  metadata:
    annotations:
      kubectl.kubernetes.io/default-container: vllm
      cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp,home,cache
      plimsoll.dev/plimsoll_drain.py: "\"\"\"vLLM aborts requests that arrive after SIGTERM, so kept-alive connections\
        \ must be gone by then.\"\"\"\n\nimport os\nimport time\nfrom typing import Any\n\n\nclass Middleware:\n\
        \    \"\"\"Has each answer close its connection, once the preStop hook has begun.\"\"\"\n\n    def __init__(self,\
        \ app: Any) -> None:\n        self.app, self.started = app, time.time()\n\n    def is_draining(self) ->\
        \ bool:\n        try:  # the file outlives a restart\n            return os.stat(\"/tmp/plimsoll-draining\"\
        ).st_mtime >= self.started\n        except OSError:\n            return False\n\n    async def __call__(self,\
        \ scope: Any, receive: Any, send: Any) -> None:\n        async def closing(message: Any) -> None:\n    \
        \        if message[\"type\"] == \"http.response.start\":\n                headers = list(message.get(\"\
        headers\", ()))\n                # The headers of a stream go out before it is known whether it ends in\
        \ a drain.\n                if self.is_draining() or b\"content-length\" not in dict(headers):\n       \
        \             message = {**message, \"headers\": [*headers, (b\"connection\", b\"close\")]}\n          \
        \  await send(message)\n\n        await self.app(scope, receive, closing)\n"
      plimsoll.dev/resource: chat
      plimsoll.dev/model-shape: '{"v":1,"family":"llama","hidden_size":4096,"vocab_size":128256,"max_context":131072,"groups":[{"indices":[[0,32,1]],"attention":{"heads":32,"kv_heads":8,"head_size":128},"mlp":{"intermediate_size":14336},"vector_parameters":8192}],"extra_parameters":4096,"rotary_values":16777216,"checkpoint_bytes":16060522496}'
      plimsoll.dev/template-hash: 95f298df513e
    labels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/component: model-server
      app.kubernetes.io/managed-by: plimsoll
      plimsoll.dev/deployment: chat
      plimsoll.dev/role: server
      plimsoll.dev/shape: '123e45'
  spec:
    containers:
    - name: vllm
      image: vllm/vllm-openai:v0.35.0
      command:
      - vllm
      - serve
      args:
      - meta-llama/Llama-3.1-8B-Instruct
      - --served-model-name
      - meta-llama/Llama-3.1-8B-Instruct
      - --port
      - '8000'
      - --tensor-parallel-size
      - '8'
      - --pipeline-parallel-size
      - '2'
      - --nnodes
      - '2'
      - --node-rank
      - '0'
      - --master-addr
      - $(LWS_LEADER_ADDRESS)
      - --distributed-timeout-seconds
      - '3600'
      - --cpu-distributed-timeout-seconds
      - '3600'
      - --max-model-len
      - '8192'
      - --gpu-memory-utilization
      - '0.9'
      - --max-num-seqs
      - '512'
      - --max-num-batched-tokens
      - '8192'
      - --no-enable-extensible-kv-cache
      - --shutdown-timeout
      - '120'
      - --disable-access-log-for-endpoints
      - /health,/metrics
      - --middleware
      - plimsoll_drain.Middleware
      env:
      - name: HOME
        value: /home/vllm
      - name: USER
        value: vllm
      - name: HF_HOME
        value: /home/vllm/.cache/huggingface
      - name: VLLM_CACHE_ROOT
        value: /home/vllm/.cache/vllm
      - name: VLLM_NO_USAGE_STATS
        value: '1'
      - name: VLLM_HOST_IP
        valueFrom:
          fieldRef:
            fieldPath: status.podIP
      - name: PYTHONPATH
        value: /plimsoll
      ports:
      - name: http
        containerPort: 8000
        protocol: TCP
      startupProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 192
      readinessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      livenessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 12
      lifecycle:
        preStop:
          exec:
            command:
            - /bin/sh
            - -c
            - touch /tmp/plimsoll-draining; sleep 10
        postStart:
          exec:
            command:
            - /bin/sh
            - -c
            - find /dev/shm -mindepth 1 -mmin +0.1 -delete || true
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
      resources:
        requests:
          cpu: '10'
          memory: 54Gi
          ephemeral-storage: 26Gi
          nvidia.com/gpu: '8'
        limits:
          nvidia.com/gpu: '8'
      volumeMounts:
      - name: shm
        mountPath: /dev/shm
      - name: tmp
        mountPath: /tmp
      - name: home
        mountPath: /home/vllm
      - name: cache
        mountPath: /home/vllm/.cache
      - name: plimsoll
        mountPath: /plimsoll
        readOnly: true
    volumes:
    - emptyDir:
        medium: Memory
        sizeLimit: 16Gi
      name: shm
    - emptyDir: {}
      name: tmp
    - emptyDir: {}
      name: home
    - emptyDir: {}
      name: cache
    - name: plimsoll
      downwardAPI:
        items:
        - path: plimsoll_drain.py
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.annotations['plimsoll.dev/plimsoll_drain.py']
    enableServiceLinks: false
    automountServiceAccountToken: false
    terminationGracePeriodSeconds: 150
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      runAsGroup: 0
      fsGroup: 2000
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile:
        type: RuntimeDefault
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
      effect: NoSchedule
    - key: team
      operator: Exists
    affinity:
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: topology.kubernetes.io/zone
            labelSelector:
              matchLabels:
                plimsoll.dev/deployment: chat
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: nvidia.com/gpu.sharing-strategy
              operator: NotIn
              values:
              - mps
              - time-slicing
            - key: nvidia.com/cuda.driver-version.major
              operator: NotIn
              values:
              - '450'
              - '460'
              - '470'
              - '510'
              - '515'
              - '520'
              - '525'
              - '530'
              - '535'
              - '545'
              - '550'
              - '555'
              - '560'
              - '565'
              - '570'
              - '575'
            - key: nvidia.com/gpu.product
              operator: NotIn
              values:
              - NVIDIA-H100-80GB-HBM3-MIG-1g.10gb
              - NVIDIA-H100-80GB-HBM3-MIG-1g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-2g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-3g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-4g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-7g.80gb
            - key: cloud.google.com/gke-gpu-partition-size
              operator: DoesNotExist
    nodeSelector:
      cloud.google.com/gke-nodepool: h100
on a slice, version 2:
  metadata:
    annotations:
      kubectl.kubernetes.io/default-container: vllm
      cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp,home,cache
      plimsoll.dev/plimsoll_drain.py: "\"\"\"vLLM aborts requests that arrive after SIGTERM, so kept-alive connections\
        \ must be gone by then.\"\"\"\n\nimport os\nimport time\nfrom typing import Any\n\n\nclass Middleware:\n\
        \    \"\"\"Has each answer close its connection, once the preStop hook has begun.\"\"\"\n\n    def __init__(self,\
        \ app: Any) -> None:\n        self.app, self.started = app, time.time()\n\n    def is_draining(self) ->\
        \ bool:\n        try:  # the file outlives a restart\n            return os.stat(\"/tmp/plimsoll-draining\"\
        ).st_mtime >= self.started\n        except OSError:\n            return False\n\n    async def __call__(self,\
        \ scope: Any, receive: Any, send: Any) -> None:\n        async def closing(message: Any) -> None:\n    \
        \        if message[\"type\"] == \"http.response.start\":\n                headers = list(message.get(\"\
        headers\", ()))\n                # The headers of a stream go out before it is known whether it ends in\
        \ a drain.\n                if self.is_draining() or b\"content-length\" not in dict(headers):\n       \
        \             message = {**message, \"headers\": [*headers, (b\"connection\", b\"close\")]}\n          \
        \  await send(message)\n\n        await self.app(scope, receive, closing)\n"
      plimsoll.dev/resource: chat
      plimsoll.dev/model-shape: '{"v":1,"family":"llama","hidden_size":4096,"vocab_size":128256,"max_context":131072,"groups":[{"indices":[[0,32,1]],"attention":{"heads":32,"kv_heads":8,"head_size":128},"mlp":{"intermediate_size":14336},"vector_parameters":8192}],"extra_parameters":4096,"rotary_values":16777216,"checkpoint_bytes":16060522496}'
      plimsoll.dev/template-hash: 4cebe01e2b67
    labels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/component: model-server
      app.kubernetes.io/managed-by: plimsoll
      plimsoll.dev/deployment: chat
      plimsoll.dev/role: server
      plimsoll.dev/shape: '123e45'
  spec:
    containers:
    - name: vllm
      image: vllm/vllm-openai:v0.35.0
      command:
      - vllm
      - serve
      args:
      - meta-llama/Llama-3.1-8B-Instruct
      - --served-model-name
      - meta-llama/Llama-3.1-8B-Instruct
      - --port
      - '8000'
      - --tensor-parallel-size
      - '1'
      - --max-model-len
      - '8192'
      - --gpu-memory-utilization
      - '0.9'
      - --max-num-seqs
      - '512'
      - --max-num-batched-tokens
      - '8192'
      - --no-enable-extensible-kv-cache
      - --shutdown-timeout
      - '120'
      - --disable-access-log-for-endpoints
      - /health,/metrics
      - --middleware
      - plimsoll_drain.Middleware
      env:
      - name: HOME
        value: /home/vllm
      - name: USER
        value: vllm
      - name: HF_HOME
        value: /home/vllm/.cache/huggingface
      - name: VLLM_CACHE_ROOT
        value: /home/vllm/.cache/vllm
      - name: VLLM_NO_USAGE_STATS
        value: '1'
      - name: PYTHONPATH
        value: /plimsoll
      ports:
      - name: http
        containerPort: 8000
        protocol: TCP
      startupProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 192
      readinessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      livenessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 12
      lifecycle:
        preStop:
          exec:
            command:
            - /bin/sh
            - -c
            - touch /tmp/plimsoll-draining; sleep 10
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
      resources:
        requests:
          cpu: '2'
          memory: 8Gi
          ephemeral-storage: 26Gi
          nvidia.com/mig-3g.40gb: '1'
        limits:
          nvidia.com/mig-3g.40gb: '1'
      volumeMounts:
      - name: shm
        mountPath: /dev/shm
      - name: tmp
        mountPath: /tmp
      - name: home
        mountPath: /home/vllm
      - name: cache
        mountPath: /home/vllm/.cache
      - name: plimsoll
        mountPath: /plimsoll
        readOnly: true
    volumes:
    - emptyDir:
        medium: Memory
        sizeLimit: 2Gi
      name: shm
    - emptyDir: {}
      name: tmp
    - emptyDir: {}
      name: home
    - emptyDir: {}
      name: cache
    - name: plimsoll
      downwardAPI:
        items:
        - path: plimsoll_drain.py
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.annotations['plimsoll.dev/plimsoll_drain.py']
    enableServiceLinks: false
    automountServiceAccountToken: false
    terminationGracePeriodSeconds: 150
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      runAsGroup: 0
      fsGroup: 2000
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile:
        type: RuntimeDefault
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
      effect: NoSchedule
    - key: team
      operator: Exists
    affinity:
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            namespaceSelector: {}
            labelSelector:
              matchExpressions:
              - key: plimsoll.dev/deployment
                operator: Exists
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: nvidia.com/gpu.sharing-strategy
              operator: NotIn
              values:
              - mps
              - time-slicing
            - key: nvidia.com/cuda.driver-version.major
              operator: NotIn
              values:
              - '450'
              - '460'
              - '470'
              - '510'
              - '515'
              - '520'
              - '525'
              - '530'
              - '535'
              - '545'
              - '550'
              - '555'
              - '560'
              - '565'
              - '570'
              - '575'
    topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    nodeSelector:
      cloud.google.com/gke-nodepool: h100
customised, version 2:
  metadata:
    annotations:
      kubectl.kubernetes.io/default-container: vllm
      cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp,home
      plimsoll.dev/plimsoll_drain.py: "\"\"\"vLLM aborts requests that arrive after SIGTERM, so kept-alive connections\
        \ must be gone by then.\"\"\"\n\nimport os\nimport time\nfrom typing import Any\n\n\nclass Middleware:\n\
        \    \"\"\"Has each answer close its connection, once the preStop hook has begun.\"\"\"\n\n    def __init__(self,\
        \ app: Any) -> None:\n        self.app, self.started = app, time.time()\n\n    def is_draining(self) ->\
        \ bool:\n        try:  # the file outlives a restart\n            return os.stat(\"/tmp/plimsoll-draining\"\
        ).st_mtime >= self.started\n        except OSError:\n            return False\n\n    async def __call__(self,\
        \ scope: Any, receive: Any, send: Any) -> None:\n        async def closing(message: Any) -> None:\n    \
        \        if message[\"type\"] == \"http.response.start\":\n                headers = list(message.get(\"\
        headers\", ()))\n                # The headers of a stream go out before it is known whether it ends in\
        \ a drain.\n                if self.is_draining() or b\"content-length\" not in dict(headers):\n       \
        \             message = {**message, \"headers\": [*headers, (b\"connection\", b\"close\")]}\n          \
        \  await send(message)\n\n        await self.app(scope, receive, closing)\n"
      plimsoll.dev/resource: chat
      plimsoll.dev/model-shape: '{"v":1,"family":"llama","hidden_size":4096,"vocab_size":128256,"max_context":131072,"groups":[{"indices":[[0,32,1]],"attention":{"heads":32,"kv_heads":8,"head_size":128},"mlp":{"intermediate_size":14336},"vector_parameters":8192}],"extra_parameters":4096,"rotary_values":16777216,"checkpoint_bytes":16060522496}'
      plimsoll.dev/template-hash: 77279ee1a64f
    labels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/component: model-server
      app.kubernetes.io/managed-by: plimsoll
      plimsoll.dev/deployment: chat
      plimsoll.dev/role: server
      plimsoll.dev/shape: '123e45'
  spec:
    containers:
    - name: vllm
      image: vllm/vllm-openai:v0.10.0
      command:
      - vllm
      - serve
      args:
      - /models/llama
      - --served-model-name
      - meta-llama/Llama-3.1-8B-Instruct
      - --port
      - '8000'
      - --tensor-parallel-size
      - '1'
      - --max-model-len
      - '8192'
      - --gpu-memory-utilization
      - '0.9'
      - --max-num-seqs
      - '512'
      - --max-num-batched-tokens
      - '8192'
      - --quantization
      - fp8
      - --kv-cache-dtype
      - fp8
      - --enable-chunked-prefill
      - --disable-log-requests
      - --middleware
      - plimsoll_drain.Middleware
      - --enable-lora
      env:
      - name: HOME
        value: /home/vllm
      - name: USER
        value: vllm
      - name: HF_HOME
        value: /home/vllm/.cache/huggingface
      - name: VLLM_CACHE_ROOT
        value: /home/vllm/.cache/vllm
      - name: VLLM_NO_USAGE_STATS
        value: '1'
      - name: HF_TOKEN
        valueFrom:
          secretKeyRef:
            name: hf
            key: token
      - name: A
        value: b
      - name: PYTHONPATH
        value: /plimsoll
      ports:
      - name: http
        containerPort: 8000
        protocol: TCP
      startupProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 192
      readinessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      livenessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 12
      lifecycle:
        preStop:
          exec:
            command:
            - /bin/sh
            - -c
            - touch /tmp/plimsoll-draining; sleep 60
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
      resources:
        requests:
          cpu: '3'
          memory: 8Gi
          ephemeral-storage: 10Gi
          nvidia.com/gpu: '1'
        limits:
          nvidia.com/gpu: '1'
          memory: 8Gi
      volumeMounts:
      - name: shm
        mountPath: /dev/shm
      - name: tmp
        mountPath: /tmp
      - name: home
        mountPath: /home/vllm
      - name: cache
        mountPath: /home/vllm/.cache
      - name: weights
        mountPath: /models
        readOnly: true
      - name: plimsoll
        mountPath: /plimsoll
        readOnly: true
    volumes:
    - emptyDir:
        medium: Memory
        sizeLimit: 2Gi
      name: shm
    - emptyDir: {}
      name: tmp
    - emptyDir: {}
      name: home
    - persistentVolumeClaim:
        claimName: cache
      name: cache
    - persistentVolumeClaim:
        claimName: models
        readOnly: true
      name: weights
    - name: plimsoll
      downwardAPI:
        items:
        - path: plimsoll_drain.py
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.annotations['plimsoll.dev/plimsoll_drain.py']
    enableServiceLinks: false
    automountServiceAccountToken: false
    terminationGracePeriodSeconds: 200
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      runAsGroup: 0
      fsGroup: 2000
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile:
        type: RuntimeDefault
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
      effect: NoSchedule
    - key: team
      operator: Exists
    affinity:
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            namespaceSelector: {}
            labelSelector:
              matchExpressions:
              - key: plimsoll.dev/deployment
                operator: Exists
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: nvidia.com/gpu.sharing-strategy
              operator: NotIn
              values:
              - mps
              - time-slicing
            - key: nvidia.com/cuda.driver-version.major
              operator: NotIn
              values:
              - '450'
              - '460'
              - '470'
              - '510'
              - '515'
              - '520'
            - key: nvidia.com/gpu.product
              operator: NotIn
              values:
              - NVIDIA-H100-80GB-HBM3-MIG-1g.10gb
              - NVIDIA-H100-80GB-HBM3-MIG-1g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-2g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-3g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-4g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-7g.80gb
            - key: cloud.google.com/gke-gpu-partition-size
              operator: DoesNotExist
    topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    nodeSelector:
      cloud.google.com/gke-nodepool: h100
from a bucket, version 2:
  metadata:
    annotations:
      kubectl.kubernetes.io/default-container: vllm
      cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp,home,cache
      plimsoll.dev/plimsoll_drain.py: "\"\"\"vLLM aborts requests that arrive after SIGTERM, so kept-alive connections\
        \ must be gone by then.\"\"\"\n\nimport os\nimport time\nfrom typing import Any\n\n\nclass Middleware:\n\
        \    \"\"\"Has each answer close its connection, once the preStop hook has begun.\"\"\"\n\n    def __init__(self,\
        \ app: Any) -> None:\n        self.app, self.started = app, time.time()\n\n    def is_draining(self) ->\
        \ bool:\n        try:  # the file outlives a restart\n            return os.stat(\"/tmp/plimsoll-draining\"\
        ).st_mtime >= self.started\n        except OSError:\n            return False\n\n    async def __call__(self,\
        \ scope: Any, receive: Any, send: Any) -> None:\n        async def closing(message: Any) -> None:\n    \
        \        if message[\"type\"] == \"http.response.start\":\n                headers = list(message.get(\"\
        headers\", ()))\n                # The headers of a stream go out before it is known whether it ends in\
        \ a drain.\n                if self.is_draining() or b\"content-length\" not in dict(headers):\n       \
        \             message = {**message, \"headers\": [*headers, (b\"connection\", b\"close\")]}\n          \
        \  await send(message)\n\n        await self.app(scope, receive, closing)\n"
      plimsoll.dev/resource: chat
      plimsoll.dev/model-shape: '{"v":1,"family":"llama","hidden_size":4096,"vocab_size":128256,"max_context":131072,"groups":[{"indices":[[0,32,1]],"attention":{"heads":32,"kv_heads":8,"head_size":128},"mlp":{"intermediate_size":14336},"vector_parameters":8192}],"extra_parameters":4096,"rotary_values":16777216,"checkpoint_bytes":16060522496}'
      plimsoll.dev/template-hash: 8ab391ec2424
    labels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/component: model-server
      app.kubernetes.io/managed-by: plimsoll
      plimsoll.dev/deployment: chat
      plimsoll.dev/role: server
      plimsoll.dev/shape: '123e45'
  spec:
    containers:
    - name: vllm
      image: vllm/vllm-openai:v0.35.0
      command:
      - vllm
      - serve
      args:
      - s3://models/llama
      - --served-model-name
      - meta-llama/Llama-3.1-8B-Instruct
      - --port
      - '8000'
      - --tensor-parallel-size
      - '2'
      - --max-model-len
      - '8192'
      - --gpu-memory-utilization
      - '0.9'
      - --max-num-seqs
      - '512'
      - --max-num-batched-tokens
      - '8192'
      - --load-format
      - runai_streamer
      - --no-enable-extensible-kv-cache
      - --shutdown-timeout
      - '120'
      - --disable-access-log-for-endpoints
      - /health,/metrics
      - --middleware
      - plimsoll_drain.Middleware
      env:
      - name: HOME
        value: /home/vllm
      - name: USER
        value: vllm
      - name: HF_HOME
        value: /home/vllm/.cache/huggingface
      - name: VLLM_CACHE_ROOT
        value: /home/vllm/.cache/vllm
      - name: VLLM_NO_USAGE_STATS
        value: '1'
      - name: RUNAI_STREAMER_MEMORY_LIMIT
        value: '0'
      - name: PYTHONPATH
        value: /plimsoll
      ports:
      - name: http
        containerPort: 8000
        protocol: TCP
      startupProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 192
      readinessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      livenessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 12
      lifecycle:
        preStop:
          exec:
            command:
            - /bin/sh
            - -c
            - touch /tmp/plimsoll-draining; sleep 10
        postStart:
          exec:
            command:
            - /bin/sh
            - -c
            - find /dev/shm -mindepth 1 -mmin +0.1 -delete || true
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
      resources:
        requests:
          cpu: '4'
          memory: 18Gi
          ephemeral-storage: 10Gi
          nvidia.com/gpu: '2'
        limits:
          nvidia.com/gpu: '2'
      volumeMounts:
      - name: shm
        mountPath: /dev/shm
      - name: tmp
        mountPath: /tmp
      - name: home
        mountPath: /home/vllm
      - name: cache
        mountPath: /home/vllm/.cache
      - name: plimsoll
        mountPath: /plimsoll
        readOnly: true
    volumes:
    - emptyDir:
        medium: Memory
        sizeLimit: 4Gi
      name: shm
    - emptyDir: {}
      name: tmp
    - emptyDir: {}
      name: home
    - emptyDir: {}
      name: cache
    - name: plimsoll
      downwardAPI:
        items:
        - path: plimsoll_drain.py
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.annotations['plimsoll.dev/plimsoll_drain.py']
    enableServiceLinks: false
    automountServiceAccountToken: false
    terminationGracePeriodSeconds: 150
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      runAsGroup: 0
      fsGroup: 2000
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile:
        type: RuntimeDefault
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
      effect: NoSchedule
    - key: team
      operator: Exists
    affinity:
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            namespaceSelector: {}
            labelSelector:
              matchExpressions:
              - key: plimsoll.dev/deployment
                operator: Exists
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: nvidia.com/gpu.sharing-strategy
              operator: NotIn
              values:
              - mps
              - time-slicing
            - key: nvidia.com/cuda.driver-version.major
              operator: NotIn
              values:
              - '450'
              - '460'
              - '470'
              - '510'
              - '515'
              - '520'
              - '525'
              - '530'
              - '535'
              - '545'
              - '550'
              - '555'
              - '560'
              - '565'
              - '570'
              - '575'
            - key: nvidia.com/gpu.product
              operator: NotIn
              values:
              - NVIDIA-H100-80GB-HBM3-MIG-1g.10gb
              - NVIDIA-H100-80GB-HBM3-MIG-1g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-2g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-3g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-4g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-7g.80gb
            - key: cloud.google.com/gke-gpu-partition-size
              operator: DoesNotExist
    topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    nodeSelector:
      cloud.google.com/gke-nodepool: h100
with an API key, version 2:
  metadata:
    annotations:
      kubectl.kubernetes.io/default-container: vllm
      cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp,home,cache
      plimsoll.dev/plimsoll_key.py: "\"\"\"vLLM demands the API key on some paths only, and on none if it is empty.\"\
        \"\"\n\nimport hmac\nimport os\nfrom typing import Any\n\nOPEN_PATHS = (\"/health\", \"/health_generate\"\
        , \"/ping\", \"/metrics\")\nKEY = os.environ.get(\"VLLM_API_KEY\", \"\").encode()\nif not KEY or KEY.strip()\
        \ != KEY:\n    raise ValueError(\"The API key is empty, or has white space around it\")\n\n\nclass Middleware:\n\
        \    \"\"\"Demands the key on every path but those of probes and scrapes.\"\"\"\n\n    def __init__(self,\
        \ app: Any) -> None:\n        self.app = app\n\n    def admits(self, scope: Any) -> bool:\n        if scope[\"\
        type\"] == \"lifespan\" or scope[\"path\"] in OPEN_PATHS:\n            return True\n        headers = dict(scope[\"\
        headers\"])\n        if scope.get(\"method\") == \"OPTIONS\" and b\"access-control-request-method\" in headers:\n\
        \            return True  # a browser's preflight, which carries no key\n        scheme, _, key = headers.get(b\"\
        authorization\", b\"\").partition(b\" \")\n        return scheme.lower() == b\"bearer\" and hmac.compare_digest(key,\
        \ KEY)\n\n    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:\n        if self.admits(scope):\n\
        \            await self.app(scope, receive, send)\n        elif scope[\"type\"] == \"websocket\":\n    \
        \        await send({\"type\": \"websocket.close\"})\n        else:\n            headers = [(b\"content-type\"\
        , b\"application/json\")]\n            await send({\"type\": \"http.response.start\", \"status\": 401, \"\
        headers\": headers})\n            await send({\"type\": \"http.response.body\", \"body\": b'{\"error\":\"\
        Unauthorized\"}'})\n"
      plimsoll.dev/plimsoll_drain.py: "\"\"\"vLLM aborts requests that arrive after SIGTERM, so kept-alive connections\
        \ must be gone by then.\"\"\"\n\nimport os\nimport time\nfrom typing import Any\n\n\nclass Middleware:\n\
        \    \"\"\"Has each answer close its connection, once the preStop hook has begun.\"\"\"\n\n    def __init__(self,\
        \ app: Any) -> None:\n        self.app, self.started = app, time.time()\n\n    def is_draining(self) ->\
        \ bool:\n        try:  # the file outlives a restart\n            return os.stat(\"/tmp/plimsoll-draining\"\
        ).st_mtime >= self.started\n        except OSError:\n            return False\n\n    async def __call__(self,\
        \ scope: Any, receive: Any, send: Any) -> None:\n        async def closing(message: Any) -> None:\n    \
        \        if message[\"type\"] == \"http.response.start\":\n                headers = list(message.get(\"\
        headers\", ()))\n                # The headers of a stream go out before it is known whether it ends in\
        \ a drain.\n                if self.is_draining() or b\"content-length\" not in dict(headers):\n       \
        \             message = {**message, \"headers\": [*headers, (b\"connection\", b\"close\")]}\n          \
        \  await send(message)\n\n        await self.app(scope, receive, closing)\n"
      plimsoll.dev/resource: chat
      plimsoll.dev/model-shape: '{"v":1,"family":"llama","hidden_size":4096,"vocab_size":128256,"max_context":131072,"groups":[{"indices":[[0,32,1]],"attention":{"heads":32,"kv_heads":8,"head_size":128},"mlp":{"intermediate_size":14336},"vector_parameters":8192}],"extra_parameters":4096,"rotary_values":16777216,"checkpoint_bytes":16060522496}'
      plimsoll.dev/template-hash: b979ba26e0cd
    labels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/component: model-server
      app.kubernetes.io/managed-by: plimsoll
      plimsoll.dev/deployment: chat
      plimsoll.dev/role: server
      plimsoll.dev/shape: '123e45'
  spec:
    containers:
    - name: vllm
      image: vllm/vllm-openai:v0.35.0
      command:
      - vllm
      - serve
      args:
      - meta-llama/Llama-3.1-8B-Instruct
      - --served-model-name
      - meta-llama/Llama-3.1-8B-Instruct
      - --port
      - '8000'
      - --tensor-parallel-size
      - '2'
      - --max-model-len
      - '8192'
      - --gpu-memory-utilization
      - '0.9'
      - --max-num-seqs
      - '512'
      - --max-num-batched-tokens
      - '8192'
      - --no-enable-extensible-kv-cache
      - --shutdown-timeout
      - '120'
      - --disable-access-log-for-endpoints
      - /health,/metrics
      - --middleware
      - plimsoll_key.Middleware
      - --middleware
      - plimsoll_drain.Middleware
      env:
      - name: HOME
        value: /home/vllm
      - name: USER
        value: vllm
      - name: HF_HOME
        value: /home/vllm/.cache/huggingface
      - name: VLLM_CACHE_ROOT
        value: /home/vllm/.cache/vllm
      - name: VLLM_NO_USAGE_STATS
        value: '1'
      - name: VLLM_API_KEY
        valueFrom:
          secretKeyRef:
            name: keys
            key: chat
      - name: PYTHONPATH
        value: /plimsoll
      ports:
      - name: http
        containerPort: 8000
        protocol: TCP
      startupProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 192
      readinessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      livenessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 12
      lifecycle:
        preStop:
          exec:
            command:
            - /bin/sh
            - -c
            - touch /tmp/plimsoll-draining; sleep 10
        postStart:
          exec:
            command:
            - /bin/sh
            - -c
            - find /dev/shm -mindepth 1 -mmin +0.1 -delete || true
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
      resources:
        requests:
          cpu: '4'
          memory: 18Gi
          ephemeral-storage: 26Gi
          nvidia.com/gpu: '2'
        limits:
          nvidia.com/gpu: '2'
      volumeMounts:
      - name: shm
        mountPath: /dev/shm
      - name: tmp
        mountPath: /tmp
      - name: home
        mountPath: /home/vllm
      - name: cache
        mountPath: /home/vllm/.cache
      - name: plimsoll
        mountPath: /plimsoll
        readOnly: true
    volumes:
    - emptyDir:
        medium: Memory
        sizeLimit: 4Gi
      name: shm
    - emptyDir: {}
      name: tmp
    - emptyDir: {}
      name: home
    - emptyDir: {}
      name: cache
    - name: plimsoll
      downwardAPI:
        items:
        - path: plimsoll_key.py
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.annotations['plimsoll.dev/plimsoll_key.py']
        - path: plimsoll_drain.py
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.annotations['plimsoll.dev/plimsoll_drain.py']
    enableServiceLinks: false
    automountServiceAccountToken: false
    terminationGracePeriodSeconds: 150
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      runAsGroup: 0
      fsGroup: 2000
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile:
        type: RuntimeDefault
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
      effect: NoSchedule
    - key: team
      operator: Exists
    affinity:
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            namespaceSelector: {}
            labelSelector:
              matchExpressions:
              - key: plimsoll.dev/deployment
                operator: Exists
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: nvidia.com/gpu.sharing-strategy
              operator: NotIn
              values:
              - mps
              - time-slicing
            - key: nvidia.com/cuda.driver-version.major
              operator: NotIn
              values:
              - '450'
              - '460'
              - '470'
              - '510'
              - '515'
              - '520'
              - '525'
              - '530'
              - '535'
              - '545'
              - '550'
              - '555'
              - '560'
              - '565'
              - '570'
              - '575'
            - key: nvidia.com/gpu.product
              operator: NotIn
              values:
              - NVIDIA-H100-80GB-HBM3-MIG-1g.10gb
              - NVIDIA-H100-80GB-HBM3-MIG-1g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-2g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-3g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-4g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-7g.80gb
            - key: cloud.google.com/gke-gpu-partition-size
              operator: DoesNotExist
    topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    nodeSelector:
      cloud.google.com/gke-nodepool: h100
by a claim:
  metadata:
    annotations:
      kubectl.kubernetes.io/default-container: vllm
      cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp,home,cache
      plimsoll.dev/plimsoll_drain.py: "\"\"\"vLLM aborts requests that arrive after SIGTERM, so kept-alive connections\
        \ must be gone by then.\"\"\"\n\nimport os\nimport time\nfrom typing import Any\n\n\nclass Middleware:\n\
        \    \"\"\"Has each answer close its connection, once the preStop hook has begun.\"\"\"\n\n    def __init__(self,\
        \ app: Any) -> None:\n        self.app, self.started = app, time.time()\n\n    def is_draining(self) ->\
        \ bool:\n        try:  # the file outlives a restart\n            return os.stat(\"/tmp/plimsoll-draining\"\
        ).st_mtime >= self.started\n        except OSError:\n            return False\n\n    async def __call__(self,\
        \ scope: Any, receive: Any, send: Any) -> None:\n        async def closing(message: Any) -> None:\n    \
        \        if message[\"type\"] == \"http.response.start\":\n                headers = list(message.get(\"\
        headers\", ()))\n                # The headers of a stream go out before it is known whether it ends in\
        \ a drain.\n                if self.is_draining() or b\"content-length\" not in dict(headers):\n       \
        \             message = {**message, \"headers\": [*headers, (b\"connection\", b\"close\")]}\n          \
        \  await send(message)\n\n        await self.app(scope, receive, closing)\n"
      plimsoll.dev/resource: chat
      plimsoll.dev/model-shape: '{"v":1,"family":"llama","hidden_size":4096,"vocab_size":128256,"max_context":131072,"groups":[{"indices":[[0,32,1]],"attention":{"heads":32,"kv_heads":8,"head_size":128},"mlp":{"intermediate_size":14336},"vector_parameters":8192}],"extra_parameters":4096,"rotary_values":16777216,"checkpoint_bytes":16060522496}'
      plimsoll.dev/template-hash: bd8a72daf18a
    labels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/component: model-server
      app.kubernetes.io/managed-by: plimsoll
      plimsoll.dev/deployment: chat
      plimsoll.dev/role: server
      plimsoll.dev/shape: '123e45'
  spec:
    containers:
    - name: vllm
      image: vllm/vllm-openai:v0.35.0
      command:
      - vllm
      - serve
      args:
      - meta-llama/Llama-3.1-8B-Instruct
      - --served-model-name
      - meta-llama/Llama-3.1-8B-Instruct
      - --port
      - '8000'
      - --tensor-parallel-size
      - '2'
      - --max-model-len
      - '8192'
      - --gpu-memory-utilization
      - '0.9'
      - --max-num-seqs
      - '512'
      - --max-num-batched-tokens
      - '8192'
      - --no-enable-extensible-kv-cache
      - --shutdown-timeout
      - '120'
      - --disable-access-log-for-endpoints
      - /health,/metrics
      - --middleware
      - plimsoll_drain.Middleware
      env:
      - name: HOME
        value: /home/vllm
      - name: USER
        value: vllm
      - name: HF_HOME
        value: /home/vllm/.cache/huggingface
      - name: VLLM_CACHE_ROOT
        value: /home/vllm/.cache/vllm
      - name: VLLM_NO_USAGE_STATS
        value: '1'
      - name: PYTHONPATH
        value: /plimsoll
      ports:
      - name: http
        containerPort: 8000
        protocol: TCP
      startupProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 192
      readinessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      livenessProbe:
        httpGet:
          path: /health
          port: 8000
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 12
      lifecycle:
        preStop:
          exec:
            command:
            - /bin/sh
            - -c
            - touch /tmp/plimsoll-draining; sleep 10
        postStart:
          exec:
            command:
            - /bin/sh
            - -c
            - find /dev/shm -mindepth 1 -mmin +0.1 -delete || true
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
      resources:
        requests:
          cpu: '4'
          memory: 18Gi
          ephemeral-storage: 26Gi
        limits: {}
        claims:
        - name: plimsoll-2x-h100-sxm-r580
      volumeMounts:
      - name: shm
        mountPath: /dev/shm
      - name: tmp
        mountPath: /tmp
      - name: home
        mountPath: /home/vllm
      - name: cache
        mountPath: /home/vllm/.cache
      - name: plimsoll
        mountPath: /plimsoll
        readOnly: true
    volumes:
    - emptyDir:
        medium: Memory
        sizeLimit: 4Gi
      name: shm
    - emptyDir: {}
      name: tmp
    - emptyDir: {}
      name: home
    - emptyDir: {}
      name: cache
    - name: plimsoll
      downwardAPI:
        items:
        - path: plimsoll_drain.py
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.annotations['plimsoll.dev/plimsoll_drain.py']
    enableServiceLinks: false
    automountServiceAccountToken: false
    terminationGracePeriodSeconds: 150
    securityContext:
      runAsNonRoot: true
      runAsUser: 2000
      runAsGroup: 0
      fsGroup: 2000
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile:
        type: RuntimeDefault
    tolerations:
    - key: nvidia.com/gpu
      operator: Exists
      effect: NoSchedule
    - key: team
      operator: Exists
    affinity:
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            namespaceSelector: {}
            labelSelector:
              matchExpressions:
              - key: plimsoll.dev/deployment
                operator: Exists
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: nvidia.com/gpu.sharing-strategy
              operator: NotIn
              values:
              - mps
              - time-slicing
            - key: nvidia.com/cuda.driver-version.major
              operator: NotIn
              values:
              - '450'
              - '460'
              - '470'
              - '510'
              - '515'
              - '520'
              - '525'
              - '530'
              - '535'
              - '545'
              - '550'
              - '555'
              - '560'
              - '565'
              - '570'
              - '575'
            - key: nvidia.com/gpu.product
              operator: NotIn
              values:
              - NVIDIA-H100-80GB-HBM3-MIG-1g.10gb
              - NVIDIA-H100-80GB-HBM3-MIG-1g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-2g.20gb
              - NVIDIA-H100-80GB-HBM3-MIG-3g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-4g.40gb
              - NVIDIA-H100-80GB-HBM3-MIG-7g.80gb
            - key: cloud.google.com/gke-gpu-partition-size
              operator: DoesNotExist
    topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          plimsoll.dev/deployment: chat
    nodeSelector:
      cloud.google.com/gke-nodepool: h100
    resourceClaims:
    - name: plimsoll-2x-h100-sxm-r580
      resourceClaimTemplateName: chat.2x-h100-sxm-r580
