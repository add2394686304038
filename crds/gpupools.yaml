# Generated from operator/plimsoll/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpupools.plimsoll.dev
spec:
  group: plimsoll.dev
  scope: Cluster
  names:
    kind: GPUPool
    singular: gpupool
    plural: gpupools
    categories:
    - plimsoll
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: GPU
      type: string
      jsonPath: .spec.gpu
    - name: Price/GPU-h
      type: number
      jsonPath: .spec.pricePerGPUHour
    - name: Nodes
      type: integer
      jsonPath: .status.nodes
    - name: GPUs
      type: integer
      jsonPath: .status.totalGPUs
    - name: Free
      type: integer
      jsonPath: .status.freeGPUs
    - name: Largest
      type: integer
      jsonPath: .status.largestFreeReplicaGPUs
    - name: Reserved
      type: integer
      jsonPath: .spec.reservedNodes
    - name: Cost/h
      type: number
      jsonPath: .status.bill.perHour
    - name: Idle-reserved/h
      type: number
      jsonPath: .status.bill.idleReservedPerHour
      priority: 1
    - name: Overflow/h
      type: number
      jsonPath: .status.bill.overflowPerHour
      priority: 1
    - name: Status
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: GPU nodes of one shape at one price. While there is none, GPU nodes form pools by their labels.
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Nodes of one shape at one price.
            properties:
              gpu:
                maxLength: 100
                minLength: 1
                type: string
                description: 'A catalogue name: H100-SXM, H100-PCIe, H100-NVL, H200-SXM, H200-NVL, B200, A100-80GB,
                  A100-80GB-PCIe, A100-40GB, L40S or L4.'
              gpuSpec:
                description: Describes a GPU that the catalogue lacks.
                properties:
                  name:
                    description: 'What to call it. Default: custom.'
                    maxLength: 63
                    minLength: 1
                    type: string
                  memoryGiB:
                    description: The memory that CUDA sees.
                    exclusiveMinimum: true
                    maximum: 1000000.0
                    type: number
                    minimum: 0.001
                  bandwidthGBPerSecond:
                    description: Peak memory bandwidth.
                    exclusiveMinimum: true
                    maximum: 1000000.0
                    type: number
                    minimum: 0.001
                  bf16TFLOPS:
                    description: Peak dense BF16 rate. Datasheets often print twice this, with sparsity.
                    exclusiveMinimum: true
                    maximum: 1000000.0
                    type: number
                    minimum: 0.001
                  fp8TFLOPS:
                    exclusiveMinimum: true
                    maximum: 1000000.0
                    type: number
                    description: Peak dense FP8 rate, if it has FP8.
                    minimum: 0.001
                  computeCapability:
                    description: The CUDA compute capability, such as 8.6.
                    maximum: 99
                    minimum: 7
                    type: number
                  nvlinkGBPerSecond:
                    exclusiveMinimum: true
                    maximum: 1000000.0
                    type: number
                    description: 'NVLink bandwidth, both directions summed. Default: PCIe only.'
                    minimum: 0.001
                required:
                - memoryGiB
                - bandwidthGBPerSecond
                - bf16TFLOPS
                - computeCapability
                type: object
              gpusPerNode:
                description: 'GPUs on each node. Default: 8.'
                maximum: 128
                minimum: 1
                type: integer
              gpuAllocation:
                enum:
                - DevicePlugin
                - DRA
                type: string
                description: 'How pods get GPUs: as nvidia.com/gpu, or by a ResourceClaim. State DRA for scaling
                  from zero. Default: DRA if the nodes offer GPUs only as ResourceSlices.'
              nodeSelector:
                additionalProperties:
                  type: string
                description: 'Labels that the pool''s nodes have, and no others do. For scaling from zero, use labels
                  that the node autoscaler knows. Default: the nvidia.com/gpu.product label of this GPU.'
                maxProperties: 32
                type: object
              tolerations:
                description: The nodes' taints, other than nvidia.com/gpu.
                items:
                  description: A toleration, as in a pod.
                  properties:
                    key:
                      type: string
                      description: The taint's key. Empty, with Exists, matches every taint.
                    operator:
                      enum:
                      - Exists
                      - Equal
                      type: string
                      description: 'Whether the value must match. Default: Equal.'
                    value:
                      type: string
                      description: The taint's value.
                    effect:
                      enum:
                      - ''
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                      description: 'The taint''s effect. Default: any.'
                    tolerationSeconds:
                      maximum: 1000000000000000
                      minimum: -1000000000000000
                      type: integer
                      description: How long a pod stays on a node with a NoExecute taint.
                  type: object
                maxItems: 32
                type: array
              pricePerGPUHour:
                maximum: 1000000.0
                minimum: 0
                type: number
                description: 'What one whole GPU costs an hour; a MIG slice costs its share. Default: a reference
                  price, which plans call a placeholder.'
              spot:
                description: 'Nodes may be taken away, so only deployments with placement.allowSpot use them. Default:
                  false.'
                type: boolean
              maxNodes:
                maximum: 100000
                minimum: 0
                type: integer
                description: 'How far a node autoscaler may grow the pool, from zero too. Default: only the nodes
                  present.'
              reservedNodes:
                description: 'Nodes that are paid for whether they are used or not. They are filled first, and billed
                  when idle. Default: 0.'
                maximum: 100000
                minimum: 0
                type: integer
              namespaces:
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 1024
                minItems: 1
                type: array
                description: 'Only deployments in these namespaces are placed here. Default: any. One that runs
                  here already is not stopped, but cannot grow.'
              podTemplate:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: What every pod here needs, such as a runtime class. A deployment's own template goes
                  over it.
              network:
                description: What joins the nodes, for models that no single node holds.
                properties:
                  gbitPerSecond:
                    exclusiveMinimum: true
                    maximum: 1000000.0
                    type: number
                    description: 'One node''s bandwidth to another, in gigabits. Default: a cautious figure, which
                      the plan names.'
                    minimum: 0.001
                  resources:
                    additionalProperties:
                      maximum: 999999999999999
                      minimum: 1
                      pattern: ^([1-9][0-9]{0,14}|([1-9][0-9]{0,5}(\.[0-9]{1,6})?|0\.0?[1-9][0-9]{0,4})(k|K|Ki|M|Mi|B|G|Gi|T|Ti))$
                      x-kubernetes-int-or-string: true
                    description: 'Devices that each pod of such a replica requests, such as vpc.amazonaws.com/efa:
                      32.'
                    maxProperties: 16
                    type: object
                  podTemplate:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: What else those pods need, such as NCCL variables or IPC_LOCK. It goes over the
                      pool's template.
                type: object
              mig:
                description: How new nodes are partitioned, for scaling from zero and for plans made without the
                  Nodes.
                properties:
                  strategy:
                    description: single offers slices as nvidia.com/gpu, as GKE does too; mixed as nvidia.com/mig-<profile>.
                    enum:
                    - single
                    - mixed
                    type: string
                  slicesPerNode:
                    additionalProperties:
                      maximum: 999999999999999
                      minimum: 1
                      pattern: ^([1-9][0-9]{0,14}|([1-9][0-9]{0,5}(\.[0-9]{1,6})?|0\.0?[1-9][0-9]{0,4})(k|K|Ki|M|Mi|B|G|Gi|T|Ti))$
                      x-kubernetes-int-or-string: true
                    description: 'Slices on the whole node by profile, such as 1g.10gb: 56.'
                    maxProperties: 16
                    minProperties: 1
                    type: object
                  wholeGPUsPerNode:
                    description: 'GPUs that are left unpartitioned. Default: 0.'
                    maximum: 128
                    minimum: 0
                    type: integer
                required:
                - strategy
                - slicesPerNode
                type: object
                x-kubernetes-validations:
                - rule: self.strategy == 'mixed' || (size(self.slicesPerNode) == 1 && (!has(self.wholeGPUsPerNode)
                    || self.wholeGPUsPerNode == 0))
                  message: 'the single strategy has one profile and no whole GPUs: use mixed'
            type: object
            x-kubernetes-validations:
            - rule: has(self.gpu) || has(self.gpuSpec)
              message: set gpu to a catalogue name, or describe the GPU in gpuSpec
            - rule: '!has(self.gpuSpec) || (has(self.pricePerGPUHour) && has(self.nodeSelector) && size(self.nodeSelector)
                > 0)'
              message: a pool with gpuSpec needs pricePerGPUHour and nodeSelector
            - rule: '!has(self.mig) || !has(self.gpuAllocation) || self.gpuAllocation != ''DRA'''
              message: 'MIG slices are used only through the device plugin: remove mig or gpuAllocation'
            - rule: '!has(self.reservedNodes) || !has(self.maxNodes) || self.reservedNodes <= self.maxNodes'
              message: reservedNodes must not exceed maxNodes, which counts the reserved ones too
            - rule: '!has(self.reservedNodes) || self.reservedNodes == 0 || !has(self.spot) || !self.spot'
              message: 'spot nodes cannot be reserved: remove spot or reservedNodes'
          status:
            description: What the pool has now.
            properties:
              nodes:
                description: Nodes that match the selector, usable or not.
                type: integer
              totalGPUs:
                description: Whole GPUs on the nodes that can take pods.
                type: integer
              freeGPUs:
                description: Those that no pod or booking holds.
                type: integer
              largestFreeReplicaGPUs:
                description: The most GPUs that one new replica could get on one node.
                type: integer
              wantedGPUs:
                description: GPUs that planned replicas are waiting for.
                type: integer
              wantedNodes:
                description: Nodes that would have to be added for them.
                type: integer
              slices:
                items:
                  description: A pool's MIG slices of one profile.
                  properties:
                    profile:
                      description: Such as 1g.10gb.
                      type: string
                    total:
                      description: Slices on the nodes that can take pods.
                      type: integer
                    free:
                      description: Those that no pod or booking holds.
                      type: integer
                    wanted:
                      description: Slices that planned replicas are waiting for.
                      type: integer
                  required:
                  - profile
                  type: object
                type: array
                description: MIG slices, by profile.
              bill:
                description: What the provider charges for it.
                properties:
                  nodes:
                    type: integer
                    description: 'Nodes paid for: the greater of those reserved and those that exist or are being
                      added.'
                  reservedNodes:
                    type: integer
                    description: Those of them that are reserved.
                  perHour:
                    description: Their price.
                    type: number
                  usedPerHour:
                    description: The part of the reservation that pods hold.
                    type: number
                  idleReservedPerHour:
                    description: The rest of the reservation.
                    type: number
                  overflowPerHour:
                    description: What is paid beyond the reservation.
                    type: number
                  deploymentsPerHour:
                    description: The GPUs of InferenceDeployments' plans.
                    type: number
                  otherPodsPerHour:
                    description: Those of pods that no plan counts.
                    type: number
                  unavailablePerHour:
                    description: Unused GPUs on nodes that take no pods, such as cordoned and NotReady ones.
                    type: number
                  idlePerHour:
                    description: All other GPUs.
                    type: number
                type: object
              observedGeneration:
                description: The generation that this status describes.
                type: integer
                default: -1
              conditions:
                description: Ready, or Stalled when the spec cannot be used.
                items:
                  description: One aspect of the resource's state.
                  properties:
                    type:
                      description: Ready, Reconciling and Stalled follow kstatus. Others add detail.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause in one word.
                      type: string
                    message:
                      description: The cause and, for a fault, the fix.
                      type: string
                    lastTransitionTime:
                      description: When status last changed.
                      type: string
                    observedGeneration:
                      description: The generation that it describes.
                      type: integer
                  required:
                  - type
                  - status
                  - reason
                  - message
                  type: object
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
            type: object
            default:
              observedGeneration: -1
