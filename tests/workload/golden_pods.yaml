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
with adapters:
  metadata:
    annotations:
      kubectl.kubernetes.io/default-container: vllm
      cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp,home,cache
      plimsoll.dev/plimsoll_adapters.py: "\"\"\"Keeps vLLM's LoRA adapters as a mounted list wants them, from inside\
        \ its process.\"\"\"\n\nimport asyncio\nimport contextlib\nimport glob\nimport importlib\nimport itertools\n\
        import json\nimport logging\nimport os\nimport shutil\nimport sys\nimport time\nimport uuid\nfrom collections.abc\
        \ import Iterator\nfrom typing import Any, Protocol\n\nSETTINGS_VARIABLE = \"PLIMSOLL_ADAPTERS\"\nMETRIC\
        \ = \"plimsoll_pod_adapter\"\nPATIENCE_SECONDS = 120  # for which a replica that starts waits for its adapters\n\
        _FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 5, 600\n_FETCH_SECONDS = 900\n_AT_ONCE, _TURN_SECONDS = 4, 10\
        \  # fetches; slow ones hold up the others no longer than this\n_LINGER_SECONDS = 600  # from a request's\
        \ admission until the engine knows of it, at the most\n_FIRST_ID = 1_000_000  # above those that vLLM gives\
        \ out\n\n_logger = logging.getLogger(\"vllm.plimsoll\")\n\nWanted = dict[str, str]  # name, version, and\
        \ where it is\n\n\nclass LoadError(Exception):\n    \"\"\"Its arguments are a reason in one word, and the\
        \ detail.\"\"\"\n\n\nclass Engine(Protocol):\n    \"\"\"What serves the adapters.\"\"\"\n\n    async def\
        \ load(self, wanted: Wanted) -> None:\n        \"\"\"Serves it, in place of any of its name. Raises LoadError.\"\
        \"\"\n\n    def unload(self, name: str) -> None:\n        \"\"\"Takes no more requests for it.\"\"\"\n\n\
        \nclass Adapters:\n    \"\"\"Each is loaded by a task of its own, so that none waits for another.\"\"\"\n\
        \n    def __init__(self, engine: Engine, patience_seconds: float = PATIENCE_SECONDS) -> None:\n        self._engine,\
        \ self._waits_until = engine, time.monotonic() + patience_seconds\n        self._tasks: dict[str, asyncio.Task[None]]\
        \ = {}\n        self._is_listed = False\n        self.states: dict[str, dict[str, str]] = {}  # by name,\
        \ the labels of METRIC\n\n    def want(self, listed: list[Wanted] | None) -> None:\n        \"\"\"None is\
        \ a list that cannot be read, which changes nothing.\"\"\"\n        self._is_listed = True\n        if listed\
        \ is None:\n            return\n        wanted = {each[\"name\"]: each for each in listed}\n        for\
        \ name, state in list(self.states.items()):\n            if name not in wanted or wanted[name][\"version\"\
        ] != state[\"version\"]:\n                self._tasks.pop(name).cancel()\n                del self.states[name]\n\
        \            if name not in wanted:\n                self._engine.unload(name)\n        for name, each in\
        \ wanted.items():\n            if name not in self.states:\n                self._note(each, \"Loading\"\
        )\n                self._tasks[name] = asyncio.create_task(self._load(each))\n\n    def may_serve(self)\
        \ -> bool:\n        \"\"\"Once each has been tried, or the wait is over. A later adapter never takes that\
        \ back.\"\"\"\n        if self._is_listed and all(each[\"state\"] != \"Loading\" for each in self.states.values()):\n\
        \            self._waits_until = 0\n        return time.monotonic() >= self._waits_until\n\n    def _note(self,\
        \ wanted: Wanted, state: str, reason: str = \"\", detail: str = \"\") -> None:\n        labels = {\"adapter\"\
        : wanted[\"name\"], \"version\": wanted[\"version\"], \"state\": state}\n        self.states[wanted[\"name\"\
        ]] = labels | {\"reason\": reason, \"detail\": \" \".join(detail.split())[:300]}\n\n    async def _load(self,\
        \ wanted: Wanted) -> None:\n        for tries in itertools.count():\n            try:\n                await\
        \ self._engine.load(wanted)\n            except LoadError as error:\n                self._note(wanted,\
        \ \"Failed\", *error.args)\n                _logger.warning(\"The adapter %s is not loaded: %s: %s\", wanted[\"\
        name\"], *error.args)\n            except Exception as error:\n                self._note(wanted, \"Failed\"\
        , \"LoadFailed\", type(error).__name__)\n                _logger.exception(\"The adapter %s is not loaded\"\
        , wanted[\"name\"])\n            else:\n                self._note(wanted, \"Loaded\")\n               \
        \ return\n            await asyncio.sleep(min(_LAST_RETRY_SECONDS, _FIRST_RETRY_SECONDS * 2 ** min(tries,\
        \ 10)))\n\n\ndef _lora_request(name: str, number: int, folder: str) -> Any:\n    request = importlib.import_module(\"\
        vllm.lora.request\").LoRARequest\n    return request(lora_name=name, lora_int_id=number, lora_path=folder)\n\
        \n\nclass Worker:\n    \"\"\"Mixed into vLLM's workers. When one raises, the other ranks' replies are left\
        \ for the next call.\"\"\"\n\n    def plimsoll_add_adapter(self: Any, name: str, number: int, folder: str)\
        \ -> str:\n        try:\n            self.add_lora(_lora_request(name, number, folder))\n        except\
        \ Exception as error:\n            with contextlib.suppress(Exception):\n                self.remove_lora(number)\n\
        \            return f\"{type(error).__name__}: {error}\"\n        return \"\"\n\n\nclass VLLM:\n    \"\"\
        \"An Engine. vLLM may read an adapter again in any step, and dies if it cannot, so it gets a copy.\"\"\"\
        \n\n    def __init__(self, state: Any, settings: dict[str, Any]) -> None:\n        self._client, self._served\
        \ = state.engine_client, state.openai_serving_models.lora_requests\n        self._settings, self._root =\
        \ settings, settings[\"copies\"]\n        self._numbers, self._turns = itertools.count(_FIRST_ID), asyncio.Semaphore(_AT_ONCE)\n\
        \        self._retired: list[tuple[float, Any]] = []\n        self._earlier = sorted(glob.glob(f\"{self._root}/*\"\
        ), key=os.path.getmtime)  # from before a restart\n        self._started = time.monotonic()\n\n    async\
        \ def load(self, wanted: Wanted) -> None:\n        name, number, stem = wanted[\"name\"], next(self._numbers),\
        \ f\"{self._root}/{wanted['version']}-\"\n        copies = [each for each in self._earlier if each.startswith(stem)\
        \ and not each.endswith(\".part\")]\n        self._earlier = [each for each in self._earlier if each not\
        \ in copies]\n        folder = copies[-1] if copies else stem + uuid.uuid4().hex  # the prefix cache goes\
        \ by the path\n        try:\n            if not copies:\n                await self._fetch(wanted, folder)\n\
        \            faults = await self._client.collective_rpc(\"plimsoll_add_adapter\", args=(name, number, folder))\n\
        \            if any(faults):\n                raise LoadError(\"Refused\", next(filter(None, faults)))\n\
        \        except BaseException:\n            for each in (folder, f\"{folder}.part\"):\n                shutil.rmtree(each,\
        \ ignore_errors=True)\n            raise\n        self.unload(name)\n        self._served[name] = _lora_request(name,\
        \ number, folder)\n\n    def unload(self, name: str) -> None:\n        if request := self._served.pop(name,\
        \ None):\n            self._retired.append((time.monotonic(), request))\n\n    async def clear_away(self)\
        \ -> None:\n        \"\"\"Frees the adapters that have gone, once no request can need them.\"\"\"\n    \
        \    due = time.monotonic() - _LINGER_SECONDS\n        while self._earlier and self._started <= due:\n \
        \           shutil.rmtree(self._earlier.pop(), ignore_errors=True)\n        for since, request in [each\
        \ for each in self._retired if each[0] <= due]:\n            running = self._client.output_processor.request_states.values()\n\
        \            if all(each.lora_request != request for each in running):\n                self._retired.remove((since,\
        \ request))\n                await self._client.remove_lora(request.lora_int_id)\n                shutil.rmtree(request.lora_path,\
        \ ignore_errors=True)\n\n    async def _fetch(self, wanted: Wanted, folder: str) -> None:\n        \"\"\"\
        In a process of its own, which can hang or die without vLLM.\"\"\"\n        program = os.path.join(os.path.dirname(__file__),\
        \ \"plimsoll_fetch.py\")\n        job = json.dumps(self._settings | wanted | {\"to\": folder})\n       \
        \ async with contextlib.AsyncExitStack() as stack:\n            with contextlib.suppress(asyncio.TimeoutError):\n\
        \                await asyncio.wait_for(stack.enter_async_context(self._turns), _TURN_SECONDS)\n       \
        \     child = await asyncio.create_subprocess_exec(\n                sys.executable, program, job, stdout=asyncio.subprocess.PIPE\n\
        \            )\n            try:\n                said, _ = await asyncio.wait_for(child.communicate(),\
        \ _FETCH_SECONDS)\n            except asyncio.TimeoutError:  # noqa: UP041 (an image may have Python 3.10)\n\
        \                raise LoadError(\"Unreadable\", f\"it did not arrive in {_FETCH_SECONDS} s\") from None\n\
        \            finally:\n                with contextlib.suppress(ProcessLookupError):\n                 \
        \   child.kill()\n        if child.returncode == 3:\n            raise LoadError(*json.loads(said.splitlines()[-1]))\n\
        \        if child.returncode:\n            raise LoadError(\"Unreadable\", f\"the download ended with status\
        \ {child.returncode}\")\n\n\nclass Middleware:\n    \"\"\"Starts the loading, and fails the health check\
        \ until it is over.\"\"\"\n\n    def __init__(self, app: Any) -> None:\n        self.app = app\n       \
        \ self.adapters: Adapters | None = None\n\n    def start(self, state: Any) -> Adapters:\n        settings\
        \ = json.loads(os.environ[SETTINGS_VARIABLE])\n        engine = VLLM(state, settings)\n        adapters\
        \ = self.adapters = Adapters(engine)\n        self.following = asyncio.create_task(self.follow(settings[\"\
        list\"], adapters, engine))\n        importlib.import_module(\"prometheus_client\").REGISTRY.register(self)\n\
        \        return adapters\n\n    async def follow(self, path: str, adapters: Adapters, engine: VLLM) -> None:\n\
        \        while True:\n            try:\n                adapters.want(_read(path))\n                await\
        \ engine.clear_away()\n            except Exception:\n                _logger.exception(\"Cannot follow\
        \ the list of adapters\")\n            await asyncio.sleep(1)\n\n    def collect(self) -> Iterator[Any]:\n\
        \        names = (\"adapter\", \"version\", \"state\", \"reason\", \"detail\")\n        gauge = importlib.import_module(\"\
        prometheus_client.core\").GaugeMetricFamily\n        family = gauge(METRIC, \"1 for the state of each LoRA\
        \ adapter in this pod.\", labels=names)\n        for labels in list(self.adapters.states.values()) if self.adapters\
        \ else ():\n            family.add_metric([labels[name] for name in names], 1)\n        yield family\n\n\
        \    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:\n        adapters, path = self.adapters\
        \ or self.start(scope[\"app\"].state), scope.get(\"path\", \"\")\n        if path in (\"/health\", \"/ping\"\
        ) and not adapters.may_serve():\n            status = 503\n        elif \"collective_rpc\" in path:  # of\
        \ vLLM's development mode; it reaches every method of a worker\n            status = 403\n        else:\n\
        \            await self.app(scope, receive, send)\n            return\n        await send({\"type\": \"\
        http.response.start\", \"status\": status, \"headers\": []})\n        await send({\"type\": \"http.response.body\"\
        , \"body\": b\"\"})\n\n\ndef _read(path: str) -> list[Wanted] | None:\n    try:\n        with open(path,\
        \ encoding=\"utf-8\") as file:\n            return list(json.load(file))\n    except (OSError, ValueError):\n\
        \        return None\n"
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
      plimsoll.dev/plimsoll_fetch.py: "\"\"\"Copies one adapter into the pod, with the pod's own credentials, and\
        \ checks it.\n\nThe cause of a failure is shown on /metrics, which takes no key, so it quotes no address\
        \ and no file.\n\"\"\"\n\nimport errno\nimport glob\nimport importlib\nimport json\nimport os\nimport resource\n\
        import shutil\nimport sys\nimport traceback\nfrom typing import Any\n\nCONFIG, WEIGHTS = \"adapter_config.json\"\
        , \"adapter_model.safetensors\"\n_MOST_JSON_BYTES = 64 * 2**20\n_READ_THE_HIDDEN_STATE = (\"q_proj\", \"\
        k_proj\", \"v_proj\", \"qkv_proj\", \"gate_proj\", \"up_proj\", \"gate_up_proj\")\n\n\nclass UnfitError(Exception):\n\
        \    \"\"\"Its arguments are a reason in one word, and the detail.\"\"\"\n\n\ndef fetch(job: dict[str, Any],\
        \ to: str) -> None:\n    \"\"\"Takes the two files and no others, so nothing is unpickled.\"\"\"\n    if\
        \ \"uri\" in job:\n        uri = job[\"uri\"].rstrip(\"/\") + \"/\"\n        keys = [glob.escape(uri.split(\"\
        /\", 3)[3] + name) for name in (CONFIG, WEIGHTS)]\n        importlib.import_module(\"runai_model_streamer\"\
        ).pull_files(uri, to, keys, None)\n    elif \"id\" in job:\n        importlib.import_module(\"huggingface_hub\"\
        ).snapshot_download(\n            job[\"id\"], revision=job[\"revision\"], allow_patterns=[CONFIG, WEIGHTS],\
        \ local_dir=to\n        )\n    elif not os.path.isdir(job[\"mount\"]):\n        raise UnfitError(\"VolumeNotMounted\"\
        , \"\")\n    else:\n        for name in (CONFIG, WEIGHTS):\n            if os.path.isfile(source := os.path.join(job[\"\
        mount\"], job[\"path\"], name)):\n                shutil.copyfile(source, os.path.join(to, name))\n\n\n\
        def check(job: dict[str, Any], folder: str) -> None:\n    \"\"\"What vLLM would word badly, or take without\
        \ a word: it pads the tensors of a smaller model.\"\"\"\n    for name in (CONFIG, WEIGHTS):\n        if\
        \ not os.path.isfile(os.path.join(folder, name)):\n            raise UnfitError(\"NotFound\", f\"its source\
        \ has no {name}\")\n    try:\n        with open(os.path.join(folder, CONFIG), \"rb\") as file:\n       \
        \     config = json.loads(file.read(_MOST_JSON_BYTES))\n        rank = max([int(config[\"r\"]), *map(int,\
        \ (config.get(\"rank_pattern\") or {}).values())])\n    except (ValueError, LookupError, TypeError, AttributeError):\n\
        \        raise UnfitError(\"Invalid\", f\"{CONFIG} is not the JSON of a LoRA adapter\") from None\n    if\
        \ rank > job[\"maxRank\"]:\n        raise UnfitError(\"RankTooHigh\", f\"its rank is {rank}, and the pod\
        \ has room for {job['maxRank']}\")\n    try:\n        with open(os.path.join(folder, WEIGHTS), \"rb\") as\
        \ file:\n            header = json.loads(file.read(min(int.from_bytes(file.read(8), \"little\"), _MOST_JSON_BYTES)))\n\
        \        factors = {name: each[\"shape\"] for name, each in header.items() if \".lora_\" in name}\n    \
        \    ends = tuple(f\".{module}.lora_A.weight\" for module in _READ_THE_HIDDEN_STATE)\n        widths = {int(shape[-1])\
        \ for name, shape in factors.items() if name.endswith(ends)}\n    except (ValueError, LookupError, TypeError,\
        \ AttributeError):\n        raise UnfitError(\"Invalid\", f\"{WEIGHTS} is not a safetensors file\") from\
        \ None\n    if not factors:\n        raise UnfitError(\"Invalid\", f\"{WEIGHTS} holds no LoRA weights\"\
        )\n    if widths and job[\"hiddenSize\"] and job[\"hiddenSize\"] not in widths:\n        raise UnfitError(\"\
        OtherModel\", f\"it is {max(widths)} wide, and the model {job['hiddenSize']}\")\n\n\ndef _cause(error: Exception,\
        \ most_bytes: int) -> tuple[str, ...]:\n    if isinstance(error, UnfitError):\n        return error.args\n\
        \    traceback.print_exception(error)\n    if getattr(error, \"errno\", None) == errno.EFBIG or os.strerror(errno.EFBIG)\
        \ in str(error):\n        return \"RankTooHigh\", f\"it is over the {most_bytes // 2**20:,} MiB that the\
        \ pod's rank allows\"\n    return \"Unreadable\", type(error).__name__\n\n\ndef main(job: dict[str, Any])\
        \ -> int:\n    \"\"\"The folder appears only once it is whole.\"\"\"\n    partial = f\"{job['to']}.part\"\
        \n    sys.dont_write_bytecode = True  # the limit could cut a file short\n    resource.setrlimit(resource.RLIMIT_FSIZE,\
        \ (job[\"maxBytes\"],) * 2)  # a full disk would evict the pod\n    try:\n        os.makedirs(partial)\n\
        \        fetch(job, partial)\n        check(job, partial)\n        os.rename(partial, job[\"to\"])\n   \
        \ except Exception as error:\n        sys.stdout.write(f\"\\n{json.dumps(_cause(error, job['maxBytes']))}\\\
        n\")\n        return 3\n    return 0\n\n\nif __name__ == \"__main__\":\n    sys.exit(main(json.loads(sys.argv[1])))\n"
      plimsoll.dev/resource: chat
      plimsoll.dev/model-shape: '{"v":1,"family":"llama","hidden_size":4096,"vocab_size":128256,"max_context":131072,"groups":[{"indices":[[0,32,1]],"attention":{"heads":32,"kv_heads":8,"head_size":128},"mlp":{"intermediate_size":14336},"vector_parameters":8192}],"extra_parameters":4096,"rotary_values":16777216,"checkpoint_bytes":16060522496}'
      plimsoll.dev/template-hash: c8d09cd8d7d1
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
      - plimsoll_adapters.Middleware
      - --middleware
      - plimsoll_drain.Middleware
      - --enable-lora
      - --max-loras
      - '4'
      - --max-lora-rank
      - '16'
      - --api-server-count
      - '1'
      - --worker-extension-cls
      - plimsoll_adapters.Worker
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
      - name: PLIMSOLL_ADAPTERS
        value: '{"list": "/adapters/list/a4a7949f6b0c.json", "copies": "/tmp/plimsoll-adapters", "maxRank": 16,
          "maxBytes": 4538236928, "hiddenSize": 4096}'
      - name: VLLM_ALLOW_RUNTIME_LORA_UPDATING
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
        failureThreshold: 216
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
          memory: 19Gi
          ephemeral-storage: 27Gi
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
      - name: adapter-list
        mountPath: /adapters/list
        readOnly: true
      - name: adapters-34ae215de66d
        mountPath: /adapters/volumes/34ae215de66d
        readOnly: true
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
    - name: adapter-list
      configMap:
        name: chat-adapter-list
        optional: true
    - nfs:
        server: a
        path: /b
      name: adapters-34ae215de66d
    - name: plimsoll
      downwardAPI:
        items:
        - path: plimsoll_adapters.py
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.annotations['plimsoll.dev/plimsoll_adapters.py']
        - path: plimsoll_drain.py
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.annotations['plimsoll.dev/plimsoll_drain.py']
        - path: plimsoll_fetch.py
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.annotations['plimsoll.dev/plimsoll_fetch.py']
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
