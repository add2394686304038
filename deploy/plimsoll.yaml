# Generated from charts/plimsoll by `make manifests`. Do not edit. The CRDs are in crds/.
apiVersion: v1
kind: Namespace
metadata:
  name: plimsoll-system
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: plimsoll
  namespace: plimsoll-system
  labels:
    app.kubernetes.io/name: "plimsoll"
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: "plimsoll"
      app.kubernetes.io/instance: "plimsoll"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll
  namespace: plimsoll-system
  labels:
    app.kubernetes.io/name: "plimsoll"
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll
  labels:
    app.kubernetes.io/name: "plimsoll"
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [plimsoll.dev]
    resources: [inferencedeployments, gpupools, performanceprofiles]
    verbs: [get, list, watch]
  - apiGroups: [plimsoll.dev]
    resources: [inferencedeployments/status, gpupools/status]
    verbs: [patch]
  # Sets spec.replicas once in External mode; an HPA cannot start without it.
  - apiGroups: [plimsoll.dev]
    resources: [inferencedeployments/scale]
    verbs: [patch]
  # Free GPUs are what nodes offer, less what every pod holds.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  # The same under DRA, and the templates of our pods' claims. Harmless before Kubernetes 1.34.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, resourceclaims, deviceclasses]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [list, watch, create, patch, delete]
  # spec.model.configFrom, and the list of spec.model.adapters that the pods follow
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch, create, patch, delete]
  # For replicas that span nodes. The rule is harmless where the CRD is not installed.
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch, create, patch, delete]
  # Neither is ever deleted, but some clusters ask for that right of whoever adopts an orphan.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch, create, patch, delete]
  # Our own, and node autoscalers' word on whether a node will come.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  # Why a vLLM pod died.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Marks which old pods a rollout removes first, and nominates their node for the new pod.
  - apiGroups: [""]
    resources: [pods, pods/status]
    verbs: [patch]
  # A volume ties its pods to a zone, and priority orders those that wait.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  # Plans stay within what a namespace admits.
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [list, watch]
  # spec.endpoint.networkPolicy
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch, create, patch, delete]
  # Whether one carries the label that lets models run as it; and each router's own.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch, create, patch, delete]
  # A router's right to watch pods. Without bind and escalate, we can grant nothing that we lack.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [list, watch, create, patch, delete]
  # spec.endpoint.gateway. The rules are harmless where the CRDs are not installed.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [inference.networking.k8s.io]
    resources: [inferencepools]
    verbs: [get, list, watch, create, patch, delete]
  # Held only so that an endpoint picker can be granted them.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [llm-d.ai, inference.networking.x-k8s.io]
    resources: [inferenceobjectives, inferencemodelrewrites]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-view
  labels:
    app.kubernetes.io/name: "plimsoll"
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [plimsoll.dev]
    resources: [inferencedeployments, inferencedeployments/scale, gpupools, performanceprofiles]
    verbs: [get, list, watch]
---
# GPUPools set prices and pod templates for every tenant, so editing them stays with cluster administrators.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-edit
  labels:
    app.kubernetes.io/name: "plimsoll"
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [plimsoll.dev]
    resources: [inferencedeployments, performanceprofiles]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [plimsoll.dev]
    resources: [inferencedeployments/scale]
    verbs: [update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll
  labels:
    app.kubernetes.io/name: "plimsoll"
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: plimsoll
subjects:
  - kind: ServiceAccount
    name: plimsoll
    namespace: plimsoll-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-lease
  namespace: plimsoll-system
  labels:
    app.kubernetes.io/name: "plimsoll"
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [plimsoll]
    verbs: [get, update]
  # Kubernetes cannot limit creation to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll-lease
  namespace: plimsoll-system
  labels:
    app.kubernetes.io/name: "plimsoll"
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: plimsoll-lease
subjects:
  - kind: ServiceAccount
    name: plimsoll
    namespace: plimsoll-system
---
apiVersion: v1
kind: Service
metadata:
  name: plimsoll-metrics
  namespace: plimsoll-system
  labels:
    app.kubernetes.io/name: "plimsoll"
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: "plimsoll"
    app.kubernetes.io/instance: "plimsoll"
  ports:
    - name: metrics
      port: 9090
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plimsoll
  namespace: plimsoll-system
  labels:
    app.kubernetes.io/name: "plimsoll"
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/version: "0.1.0"
spec:
  # One holds the Lease and acts; the others stand by.
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: "plimsoll"
      app.kubernetes.io/instance: "plimsoll"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: "plimsoll"
        app.kubernetes.io/instance: "plimsoll"
        app.kubernetes.io/version: "0.1.0"
        # Models' NetworkPolicies let scrapes in by this.
        plimsoll.dev/operator: "true"
    spec:
      serviceAccountName: plimsoll
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: "plimsoll-operator:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --bind-address=0.0.0.0
            - --metrics-port=9090
            - --dcgm-namespace=gpu-operator
            - --scrape-interval=15s
            - --node-wait=15m
            - --pool-avoid=30m
            - --max-gpus=32
            - --log-level=info
            - --operator-namespace=plimsoll-system
          env:
            # A restarted container takes its own Lease back without waiting.
            - name: PLIMSOLL_LEASE_IDENTITY
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # Sleeping models' wakers run from it.
            - name: PLIMSOLL_WAKER_IMAGE
              value: "plimsoll-operator:0.1.0"
            - name: HF_HOME
              value: /var/cache/plimsoll/huggingface
            # The root file system is read-only.
            - name: TMPDIR
              value: /var/cache/plimsoll
          ports:
            - name: metrics
              containerPort: 9090
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 384Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: cache
              mountPath: /var/cache/plimsoll
      volumes:
        - name: cache
          emptyDir:
            sizeLimit: 256Mi
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: "plimsoll"
                    app.kubernetes.io/instance: "plimsoll"
