image:
  # A released chart names its image. From a checkout, build the Dockerfile, push it, and name it here.
  repository: plimsoll-operator
  # Default: the chart's appVersion.
  tag: ""
  # sha256:...; wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""

# One leads, and the others stand by. Above 1, a PodDisruptionBudget lets one go at a time.
replicas: 2

# debug, info, warning or error.
logLevel: info

vllm:
  # The vLLM image for deployments without engine.image. Default: the one pinned in the operator.
  image: ""

router:
  # vllm-router, for endpoint.routing: CacheAware. Default: the one pinned in the operator.
  image: ""
  # nginx, which guards it, and serves endpoint.sharedName. It needs sh and getent.
  proxyImage: ""

# Endpoint pickers, for models with both endpoint.gateway and routing: CacheAware.
picker:
  # Default: the one pinned in the operator.
  image: ""

telemetry:
  # Where dcgm-exporter's pods run.
  dcgmNamespace: gpu-operator
  # How often dcgm-exporter and vLLM are scraped.
  scrapeInterval: 15s
  # Read them from an existing Prometheus instead of scraping them.
  prometheus:
    url: ""
    # Secrets in the release's namespace: a bearer token, and the authority that signed its certificate.
    tokenFrom: {name: "", key: token}
    caFrom: {name: "", key: ca.crt}

placement:
  # How long replicas may lack a node before another pool is tried.
  nodeWait: 15m
  # How long a pool that supplied no node is then avoided.
  poolAvoid: 30m
  # The most GPUs started for a resource that states neither replicas nor scaling.maxReplicas.
  maxGPUs: 32

# What authors of InferenceDeployments may do: see docs/install.md#tenants.
tenants:
  # Lets them ask for privileged and host access, which gives them the nodes.
  allowPrivileged: false
  # Lets the operator get Secrets, to size gated models with the token in model.tokenFrom.
  readHubTokens: false
  # Namespaces that their NetworkPolicies let in besides the operator's pods, such as Prometheus's.
  scraperNamespaces: []

metrics:
  # Serves /metrics, /healthz and /readyz.
  port: 9090
  service:
    enabled: true
    annotations: {}

# The monitors and the rule need Prometheus Operator's CRDs, and `labels` that your Prometheus selects
# (with kube-prometheus-stack, `release: <its release name>`).
monitoring:
  # Scrapes the operator.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  # Scrapes the operator's vLLM pods in every namespace, as job vllm. Only telemetry.prometheus.url needs it.
  vllmServiceMonitor:
    enabled: false
    labels: {}
    interval: 15s
  prometheusRule:
    enabled: false
    labels: {}
    # Added to every alert.
    alertLabels: {}
    # Where you host docs/monitoring.md. Each alert then links to its entry.
    runbookURL: ""
    # docs/monitoring.md says what each threshold means.
    alerts:
      deploymentDown: {enabled: true, severity: critical, for: 2m}
      sloMissed: {enabled: true, severity: critical, for: 5m, threshold: 0.5}
      sloNotMet: {enabled: true, severity: warning, for: 20m}
      headroomLow: {enabled: true, severity: warning, for: 10m, threshold: 0.1}
      deploymentStalled: {enabled: true, severity: warning, for: 10m}
      drainBlocked: {enabled: true, severity: warning, for: 5m}
      gatewayNotReady: {enabled: true, severity: warning, for: 10m}
      canaryWithdrawn: {enabled: true, severity: warning, for: 1m}
      canaryWaiting: {enabled: true, severity: info, for: 4h}
      replicasMissing: {enabled: true, severity: warning, for: 45m}
      wakeFailing: {enabled: true, severity: warning, for: 0s, threshold: 1}
      sleepBlocked: {enabled: true, severity: warning, for: 15m}
      oomRestarts: {enabled: true, severity: warning, for: 0s, threshold: 1}
      adapterFailed: {enabled: true, severity: warning, for: 10m}
      gpuFault: {enabled: true, severity: warning, for: 5m}
      telemetryMissing: {enabled: true, severity: warning, for: 15m}
      gpuTelemetryMissing: {enabled: true, severity: info, for: 30m}
      tokenTimeDrift: {enabled: true, severity: info, for: 1h, threshold: 1.5}
      kvCacheDrift: {enabled: true, severity: info, for: 1h, threshold: 0.85}
      trafficDrift: {enabled: true, severity: info, for: 6h, threshold: 1.5}
      idleSpend: {enabled: true, severity: info, for: 24h, threshold: 2}
      billJump: {enabled: true, severity: warning, for: 1h, threshold: 1.5}
      poolIdle: {enabled: true, severity: info, for: 24h, threshold: 0.5}
      operatorDown: {enabled: true, severity: critical, for: 10m}
      operatorFailing: {enabled: true, severity: warning, for: 15m, threshold: 1}
      operatorStuck: {enabled: true, severity: warning, for: 5m}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    # Default: the release's.
    namespace: ""
    labels: {grafana_dashboard: "1"}
    annotations: {}
  # A ConfigMap in telemetry.dcgmNamespace with a counter list for dcgm-exporter.
  dcgmCounters:
    enabled: false
    # More lines of the form "FIELD, type, help".
    extraLines: []

serviceAccount:
  create: true
  # Default: the release's full name. Required when create is false.
  name: ""
  annotations: {}

rbac:
  create: true
  # Extend Kubernetes' own view, edit and admin roles to InferenceDeployments.
  aggregateRoles: true

# Holds config.json files fetched from the Hugging Face Hub, never weights.
cache:
  sizeLimit: 256Mi

resources:
  requests:
    cpu: 100m
    memory: 384Mi
  limits:
    memory: 1Gi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# More arguments for `plimsoll run`.
extraArgs: []
# More environment, such as HTTPS_PROXY, HF_ENDPOINT or HF_HUB_OFFLINE.
extraEnv: []
# More volumes, such as a private certificate authority.
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Default: replicas prefer different nodes.
affinity: {}
