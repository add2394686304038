{{- if .Values.rbac.create }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "plimsoll.fullname" . }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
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
  {{- if (.Values.tenants).readHubTokens }}
  # spec.model.tokenFrom
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "plimsoll.fullname" . }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "plimsoll.fullname" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "plimsoll.serviceAccountName" . }}
    namespace: {{ .Release.Namespace }}
{{- end }}
