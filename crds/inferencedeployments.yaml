# Generated from operator/plimsoll/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inferencedeployments.plimsoll.dev
spec:
  group: plimsoll.dev
  scope: Namespaced
  names:
    kind: InferenceDeployment
    shortNames:
    - infd
    singular: inferencedeployment
    plural: inferencedeployments
    categories:
    - plimsoll
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: Model
      type: string
      jsonPath: .spec.model.id
    - name: Pool
      type: string
      jsonPath: .status.plan.pools
    - name: GPU
      type: string
      jsonPath: .status.plan.gpu
    - name: TP
      type: integer
      jsonPath: .status.plan.tensorParallel
    - name: PP
      type: integer
      jsonPath: .status.plan.pipelineParallel
      priority: 1
    - name: Nodes/replica
      type: integer
      jsonPath: .status.plan.nodesPerReplica
      priority: 1
    - name: Ready
      type: integer
      jsonPath: .status.readyReplicas
    - name: Cost/h
      type: number
      jsonPath: .status.plan.cost.perHour
    - name: Headroom%
      type: integer
      jsonPath: .status.headroom.percent
    - name: Status
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: A model served by vLLM on the cheapest GPUs that carry its traffic within its latency targets.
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
            description: A model, its traffic and its latency targets.
            properties:
              model:
                description: The model, and where to get it.
                properties:
                  id:
                    description: The Hugging Face id, such as meta-llama/Llama-3.3-70B-Instruct. Any such name with
                      configFrom.
                    maxLength: 200
                    pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)?$
                    type: string
                  revision:
                    description: 'A branch, tag or commit on the Hub. Default: main.'
                    maxLength: 253
                    pattern: ^[A-Za-z0-9_][A-Za-z0-9_./:@+-]*$
                    type: string
                  task:
                    enum:
                    - generate
                    - embed
                    - score
                    type: string
                    description: 'What the model is served for. Default: what its config says.'
                  servedNames:
                    items:
                      maxLength: 253
                      pattern: ^[A-Za-z0-9_/][A-Za-z0-9_./:@+-]*$
                      type: string
                    maxItems: 16
                    minItems: 1
                    type: array
                    description: 'The names that clients ask for. Default: the id.'
                  maxContext:
                    maximum: 999999999999999
                    minimum: 1
                    pattern: ^([1-9][0-9]{0,14}|([1-9][0-9]{0,5}(\.[0-9]{1,6})?|0\.0?[1-9][0-9]{0,4})(k|K|Ki|M|Mi|B|G|Gi|T|Ti))$
                    x-kubernetes-int-or-string: true
                    description: 'The longest request in tokens, prompt and answer together (8192, 32K). Default:
                      the model''s, capped at 32K unless a declared request is longer. It never shrinks by itself.'
                  configFrom:
                    description: 'Size from this config.json, for private models and closed networks. Default: the
                      built-in catalogue, then the Hub.'
                    properties:
                      name:
                        description: The ConfigMap's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      key:
                        description: 'The key of the config. A key named hf_quant_config.json beside it is read
                          too. Default: config.json.'
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                    required:
                    - name
                    type: object
                  tokenFrom:
                    description: The token that the pods download a gated model with. The operator sizes with it
                      too, if it runs with --read-hub-tokens.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      key:
                        description: 'The key of the token. Default: token.'
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                    required:
                    - name
                    type: object
                  source:
                    description: 'Where the pods get the weights. Default: the Hub.'
                    properties:
                      uri:
                        maxLength: 1024
                        pattern: ^(s3|gs|az)://[^ ]+$
                        type: string
                        description: A folder of safetensors in a bucket (s3://, gs:// or az://), streamed at start.
                      volume:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        description: 'A pod volume, such as {persistentVolumeClaim: {claimName: models}}. It is
                          mounted read-only.'
                      path:
                        maxLength: 1024
                        type: string
                        description: 'The model''s folder inside the volume. Default: its root.'
                    type: object
                    x-kubernetes-validations:
                    - rule: has(self.uri) != has(self.volume)
                      message: set either uri or volume
                    - rule: '!has(self.path) || has(self.volume)'
                      message: path goes with volume; put a bucket's folder in uri
                  cache:
                    description: Keeps downloads and compiled graphs between starts.
                    properties:
                      claimName:
                        description: A PersistentVolumeClaim in this namespace. Replicas on several nodes need ReadWriteMany.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - claimName
                    type: object
                  adapters:
                    description: LoRA adapters, served beside the model. They come and go with no restart, but for
                      the first, and one that outgrows the room in the pods.
                    items:
                      description: 'A LoRA adapter, as PEFT saves it: adapter_config.json and adapter_model.safetensors.'
                      properties:
                        name:
                          description: The model name that clients ask for.
                          maxLength: 253
                          pattern: ^[A-Za-z0-9_][A-Za-z0-9_./:@+-]*$
                          type: string
                        id:
                          maxLength: 200
                          pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)?$
                          type: string
                          description: Its Hugging Face id. The pods download it with model.tokenFrom.
                        revision:
                          description: 'A branch, tag or commit on the Hub. Default: main.'
                          maxLength: 253
                          pattern: ^[A-Za-z0-9_][A-Za-z0-9_./:@+-]*$
                          type: string
                        source:
                          description: A bucket or a volume, in place of id. A volume that the pods do not yet mount
                            replaces them.
                          properties:
                            uri:
                              maxLength: 1024
                              pattern: ^(s3|gs|az)://[^ ]+$
                              type: string
                              description: A folder of safetensors in a bucket (s3://, gs:// or az://), streamed
                                at start.
                            volume:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              description: 'A pod volume, such as {persistentVolumeClaim: {claimName: models}}.
                                It is mounted read-only.'
                            path:
                              maxLength: 1024
                              type: string
                              description: 'The model''s folder inside the volume. Default: its root.'
                          type: object
                          x-kubernetes-validations:
                          - rule: has(self.uri) != has(self.volume)
                            message: set either uri or volume
                          - rule: '!has(self.path) || has(self.volume)'
                            message: path goes with volume; put a bucket's folder in uri
                        rank:
                          maximum: 512
                          minimum: 1
                          type: integer
                          description: 'Its rank, r. The pods keep room for the highest. Default: 64, or 16 for
                            a mixture of experts.'
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - rule: has(self.id) != has(self.source)
                        message: set either id or source
                    maxItems: 64
                    type: array
                  trustRemoteCode:
                    description: 'Lets vLLM run Python code that ships with the model. Default: false.'
                    type: boolean
                  weightBytes:
                    maximum: 999999999999999
                    minimum: 1
                    pattern: ^([1-9][0-9]{0,14}|([1-9][0-9]{0,5}(\.[0-9]{1,6})?|0\.0?[1-9][0-9]{0,4})(k|K|Ki|M|Mi|B|G|Gi|T|Ti))$
                    x-kubernetes-int-or-string: true
                    description: The size of the loaded weights (140G, 65Gi), in place of our figure. With kvBytesPerToken
                      it lets an architecture that we do not know be sized.
                  kvBytesPerToken:
                    maximum: 999999999999999
                    minimum: 1
                    pattern: ^([1-9][0-9]{0,14}|([1-9][0-9]{0,5}(\.[0-9]{1,6})?|0\.0?[1-9][0-9]{0,4})(k|K|Ki|M|Mi|B|G|Gi|T|Ti))$
                    x-kubernetes-int-or-string: true
                    description: KV cache per token over all layers and GPUs, at 16 bits, in place of our figure.
                required:
                - id
                type: object
              precision:
                description: Whether weights and KV cache may be quantized.
                properties:
                  weights:
                    description: 'native keeps the checkpoint''s, fp8 quantizes at load, cheapest takes whichever
                      costs less. Default: native.'
                    enum:
                    - native
                    - fp8
                    - cheapest
                    type: string
                  kvCache:
                    description: 'The same choice for the KV cache. Default: native.'
                    enum:
                    - native
                    - fp8
                    - cheapest
                    type: string
                type: object
              traffic:
                description: 'The peak load to size for. Default: 8 concurrent requests of 1000 tokens in and 250
                  out.'
                properties:
                  requestsPerSecond:
                    exclusiveMinimum: true
                    maximum: 10000000.0
                    type: number
                    description: Requests arrive at random at this mean rate.
                    minimum: 0
                  concurrency:
                    maximum: 10000000
                    minimum: 1
                    type: integer
                    description: This many requests are always in flight.
                  tokensPerDay:
                    maximum: 999999999999999
                    minimum: 1
                    pattern: ^([1-9][0-9]{0,14}|([1-9][0-9]{0,5}(\.[0-9]{1,6})?|0\.0?[1-9][0-9]{0,4})(k|K|Ki|M|Mi|B|G|Gi|T|Ti))$
                    x-kubernetes-int-or-string: true
                    description: Output tokens a day (200M), spread evenly over it. Input tokens for embedding and
                      reranking.
                  requests:
                    items:
                      description: One kind of request.
                      properties:
                        weight:
                          description: 'Its share of the mix, relative to the others. Default: 1.'
                          exclusiveMinimum: true
                          maximum: 1000000000.0
                          type: number
                          minimum: 0
                        inputTokens:
                          description: 'Mean prompt length. Default: 1000.'
                          maximum: 999999999999999
                          minimum: 1
                          pattern: ^([1-9][0-9]{0,14}|([1-9][0-9]{0,5}(\.[0-9]{1,6})?|0\.0?[1-9][0-9]{0,4})(k|K|Ki|M|Mi|B|G|Gi|T|Ti))$
                          x-kubernetes-int-or-string: true
                        outputTokens:
                          description: 'Mean answer length. Embedding and reranking models have none. Default: 250.'
                          maximum: 999999999999999
                          minimum: 1
                          pattern: ^([1-9][0-9]{0,14}|([1-9][0-9]{0,5}(\.[0-9]{1,6})?|0\.0?[1-9][0-9]{0,4})(k|K|Ki|M|Mi|B|G|Gi|T|Ti))$
                          x-kubernetes-int-or-string: true
                        spreadPercent:
                          description: 'Lengths vary evenly by this much either side of their means. Default: 0.'
                          maximum: 100
                          minimum: 0
                          type: integer
                        sharedPrefixPercent:
                          description: 'The part of the prompt that is a shared prefix. Default: 0.'
                          maximum: 99
                          minimum: 0
                          type: integer
                        distinctPrefixes:
                          description: 'How many prefixes are in use at one time at this load: prompts, documents
                            or conversations. Default: 1.'
                          maximum: 1000000000
                          minimum: 1
                          type: integer
                        requestsPerPrefix:
                          exclusiveMinimum: true
                          maximum: 1000000000.0
                          type: number
                          description: 'Mean requests with a prefix before another replaces it, as a conversation''s
                            turns. Default: no end.'
                          minimum: 1
                        prefixSet:
                          maxLength: 63
                          minLength: 1
                          type: string
                          description: 'Kinds of request that give the same name here share their prefixes. Default:
                            each has its own.'
                        images:
                          description: The images in each request. Their tokens are added to inputTokens, which
                            is then the text alone.
                          properties:
                            count:
                              description: 'Images in a request. Default: 1.'
                              maximum: 10000
                              minimum: 1
                              type: integer
                            width:
                              description: In pixels, as sent.
                              maximum: 100000
                              minimum: 1
                              type: integer
                            height:
                              description: In pixels, as sent.
                              maximum: 100000
                              minimum: 1
                              type: integer
                          required:
                          - width
                          - height
                          type: object
                      type: object
                    maxItems: 32
                    minItems: 1
                    type: array
                    description: A weighted mix of lengths.
                type: object
                x-kubernetes-validations:
                - rule: '[has(self.requestsPerSecond), has(self.concurrency), has(self.tokensPerDay)].filter(given,
                    given).size() <= 1'
                  message: set only one of requestsPerSecond, concurrency and tokensPerDay
              slo:
                description: Latency targets.
                properties:
                  ttft:
                    maxLength: 40
                    pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than zero
                      rule: self.matches('[1-9]')
                    description: Time to the first token (500ms).
                  tpot:
                    maxLength: 40
                    pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than zero
                      rule: self.matches('[1-9]')
                    description: Time per output token after the first (40ms).
                  latency:
                    maxLength: 40
                    pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than zero
                      rule: self.matches('[1-9]')
                    description: Time to the last token (30s).
                  percentile:
                    description: 'The share of requests that must meet the targets. Default: 95.'
                    enum:
                    - 50
                    - 90
                    - 95
                    - 99
                    type: integer
                type: object
              objective:
                description: 'cost takes the cheapest plan; latency the cheapest within 10% of the fastest. Default:
                  cost.'
                enum:
                - cost
                - latency
                type: string
              headroomPercent:
                description: 'The part of each replica''s capacity to leave unused at the declared load. Default:
                  15.'
                maximum: 90
                minimum: 0
                type: integer
              placement:
                description: Limits and pins.
                properties:
                  pools:
                    items:
                      maxLength: 253
                      pattern: ^[A-Za-z0-9_][A-Za-z0-9_./:@+-]*$
                      type: string
                    maxItems: 64
                    type: array
                    description: Only these pools.
                  gpus:
                    items:
                      maxLength: 100
                      type: string
                    maxItems: 64
                    type: array
                    description: Only these GPUs (H200-SXM, h100) and their MIG slices, or only these slices (H100-SXM-MIG-2g.20gb).
                  tensorParallel:
                    maximum: 128
                    minimum: 1
                    type: integer
                    description: Exactly this many GPUs share each layer.
                  pipelineParallel:
                    maximum: 128
                    minimum: 1
                    type: integer
                    description: Exactly this many pipeline stages. 1 also keeps a replica on one node.
                  allowSpot:
                    description: 'Lets spot pools be used. Default: false.'
                    type: boolean
                  maxSpotPercent:
                    description: 'With allowSpot, the largest share of the replicas that may be on spot nodes, rounded
                      down. Default: 100.'
                    maximum: 100
                    minimum: 0
                    type: integer
                  allowMIG:
                    description: 'Lets MIG slices be used. Default: true.'
                    type: boolean
                type: object
              replicas:
                maximum: 10000
                minimum: 0
                type: integer
                description: The /scale target. Obeyed when scaling.mode is unset or External, otherwise ignored.
              scaling:
                description: Who sets the replica count, and within what bounds.
                properties:
                  mode:
                    enum:
                    - Planned
                    - Headroom
                    - External
                    type: string
                    description: 'Planned sizes for the declared traffic, Headroom follows the observed traffic,
                      and External obeys spec.replicas for an HPA or KEDA. Default: spec.replicas if it is set,
                      else Planned.'
                  minReplicas:
                    description: 'The fewest replicas that we choose. With 0 an idle model sleeps, and a request
                      wakes it. Default: 1.'
                    maximum: 10000
                    minimum: 0
                    type: integer
                  maxReplicas:
                    maximum: 10000
                    minimum: 1
                    type: integer
                    description: The most replicas that we choose.
                  scaleDownAfter:
                    description: 'In Headroom mode, replicas go only once they have not been needed for this long.
                      With minReplicas 0, the model sleeps once it has had no request for this long. Default: 15m.'
                    maxLength: 40
                    pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than zero
                      rule: self.matches('[1-9]')
                  schedule:
                    description: Times at which more replicas must be ready, in Planned and Headroom mode.
                    items:
                      description: A floor under the replica count, from the times that a cron expression names.
                      properties:
                        cron:
                          description: 'When the replicas must be ready, as in a CronJob: "0 8 * * 1-5". With *
                            for the minute, the hours in which they must be: "* 8-17 * * 1-5".'
                          maxLength: 200
                          type: string
                        timeZone:
                          description: 'An IANA name, such as Europe/Berlin. Default: UTC.'
                          maxLength: 64
                          type: string
                        minReplicas:
                          description: The fewest replicas from then on. It never lowers scaling.minReplicas.
                          maximum: 10000
                          minimum: 0
                          type: integer
                        duration:
                          maxLength: 40
                          pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                          type: string
                          x-kubernetes-validations:
                          - message: must be longer than zero
                            rule: self.matches('[1-9]')
                          description: 'How long it holds. Default: until another entry with no duration fires or,
                            if there is none, until midnight.'
                      required:
                      - cron
                      - minReplicas
                      type: object
                    maxItems: 32
                    type: array
                  wake:
                    description: With minReplicas 0, the limits on requests that wait for the model to wake.
                    properties:
                      timeout:
                        description: 'The longest that a request waits. Default: 5m.'
                        maxLength: 40
                        pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                        type: string
                        x-kubernetes-validations:
                        - message: must be longer than zero
                          rule: self.matches('[1-9]')
                      maxRequests:
                        description: 'The most requests that wait. Default: 100.'
                        maximum: 10000
                        minimum: 1
                        type: integer
                      maxBytes:
                        description: 'The most that their bodies and headers take together (64Mi). Default: 67108864.'
                        maximum: 999999999999999
                        minimum: 1
                        pattern: ^([1-9][0-9]{0,14}|([1-9][0-9]{0,5}(\.[0-9]{1,6})?|0\.0?[1-9][0-9]{0,4})(k|K|Ki|M|Mi|B|G|Gi|T|Ti))$
                        x-kubernetes-int-or-string: true
                    type: object
                type: object
                x-kubernetes-validations:
                - rule: '!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas'
                  message: minReplicas must not exceed maxReplicas
              rollout:
                description: How changes reach the pods.
                properties:
                  allowDowntime:
                    description: 'Lets a change or a node drain stop the last serving replica, or several at once,
                      when there are no spare GPUs. Otherwise it waits for room, and the resource says Stalled.
                      Default: false.'
                    type: boolean
                  maxSurge:
                    description: 'New replicas that an edit starts at a time on spare GPUs, once its first one serves.
                      Default: 1.'
                    maximum: 10000
                    minimum: 1
                    type: integer
                  canary:
                    description: Tries each edit on a share of the traffic first.
                    properties:
                      percent:
                        description: 'Its share of the replicas, and so of the traffic. At least one replica is
                          started. Default: 10.'
                        maximum: 50
                        minimum: 1
                        type: integer
                      duration:
                        description: 'How long it must serve before it can pass. Default: 10m.'
                        maxLength: 40
                        pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$
                        type: string
                        x-kubernetes-validations:
                        - message: must be longer than zero
                          rule: self.matches('[1-9]')
                      minRequests:
                        description: 'Requests that it must answer before it can pass. Default: 100.'
                        maximum: 1000000000
                        minimum: 1
                        type: integer
                      maxSlowdownPercent:
                        description: 'How much longer its mean TTFT and TPOT may be than the running pods'', at
                          like load. Default: 20.'
                        maximum: 10000
                        minimum: 0
                        type: number
                      maxExtraErrorPercent:
                        description: 'The share of requests that it may fail, beyond the share that the running
                          pods fail. Default: 1.'
                        maximum: 100
                        minimum: 0
                        type: number
                      promotion:
                        description: 'Manual waits for the annotation plimsoll.dev/promote. One that fails is withdrawn
                          either way. Default: Automatic.'
                        enum:
                        - Automatic
                        - Manual
                        type: string
                    type: object
                type: object
              engine:
                description: The vLLM image, arguments and environment.
                properties:
                  image:
                    maxLength: 253
                    pattern: ^[A-Za-z0-9_][A-Za-z0-9_./:@+-]*$
                    type: string
                    description: 'The container image. Default: the operator''s, as it was when this was planned.'
                  version:
                    maxLength: 30
                    pattern: ^v?[0-9]{1,4}\.[0-9]{1,4}(\.[0-9]{1,4})*$
                    type: string
                    description: 'The vLLM version in the image (0.19.0), which decides its flags. Default: read
                      from the tag.'
                  args:
                    description: More vLLM arguments, one word an item. Those that change sizing are taken into
                      account, or refused with the field to use.
                    items:
                      maxLength: 65536
                      type: string
                    maxItems: 256
                    type: array
                  env:
                    description: More environment variables.
                    items:
                      description: An environment variable, as in a pod.
                      properties:
                        name:
                          description: Its name.
                          maxLength: 253
                          minLength: 1
                          type: string
                        value:
                          type: string
                          description: Its value.
                        valueFrom:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          description: A Secret, ConfigMap or field to read it from.
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - rule: '!has(self.valueFrom) || !has(self.value) || size(self.value) == 0'
                        message: set either value or valueFrom
                    maxItems: 256
                    type: array
                type: object
              endpoint:
                description: 'Who may call the model. Default: anything that can reach the Service.'
                properties:
                  apiKeyFrom:
                    description: The bearer token that every path but those of health and metrics demands.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      key:
                        description: 'The Secret''s key that holds it. Default: api-key.'
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                    required:
                    - name
                    type: object
                  networkPolicy:
                    description: Makes a NetworkPolicy for the pods. The cluster's network plugin must enforce it.
                    properties:
                      allowFrom:
                        description: 'Who may reach port 8000: peers as in a NetworkPolicy (podSelector, namespaceSelector,
                          ipBlock).'
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                    type: object
                  gateway:
                    description: Writes an HTTPRoute to this Gateway, for the inference paths alone.
                    properties:
                      name:
                        description: The Gateway's name.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      namespace:
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                        description: 'Its namespace. Default: this one.'
                      sectionName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                        description: 'One of its listeners. Default: all that allow the route.'
                      hostnames:
                        description: 'The hosts to answer for. Default: those of the listeners.'
                        items:
                          maxLength: 253
                          pattern: ^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        maxItems: 16
                        type: array
                      picker:
                        description: 'With routing: CacheAware, makes an InferencePool and its endpoint picker.
                          Otherwise the route leads to the Service and its router. Default: true.'
                        type: boolean
                    required:
                    - name
                    type: object
                  routing:
                    description: 'Service spreads connections at random. CacheAware runs vllm-router behind the
                      same name, which sends a prompt to the replica that has its prefix cached. A change replaces
                      the pods. Default: Service.'
                    enum:
                    - Service
                    - CacheAware
                    type: string
                  sharedName:
                    maxLength: 56
                    pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                    type: string
                    description: Also serves the model at a Service of this name, which lists and routes all the
                      models of this namespace that give the same one.
                type: object
              podTemplate:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: A pod template (metadata and spec) merged over the generated pod. The container is
                  named vllm.
              paused:
                description: 'Stops reconciling. Pods keep running. Default: false.'
                type: boolean
            required:
            - model
            type: object
          status:
            description: The plan, its rivals, and how it is doing.
            properties:
              observedGeneration:
                description: The generation that this status describes.
                type: integer
                default: -1
              conditions:
                description: Ready, Reconciling and Stalled as kstatus reads them, and more detail.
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
              plan:
                description: What runs, and why.
                properties:
                  pool:
                    description: The node pool.
                    type: string
                  gpu:
                    description: Its GPU, or the MIG slice of it.
                    type: string
                  migProfile:
                    type: string
                    description: The slice's profile.
                  tensorParallel:
                    description: GPUs that share each layer.
                    type: integer
                  pipelineParallel:
                    description: Stages that the layers are split into.
                    type: integer
                  dataParallel:
                    description: Engines in a replica, each on tensorParallel GPUs with its own KV cache. They share
                      the experts.
                    type: integer
                  expertParallel:
                    description: Each GPU holds whole experts, and not a part of every one.
                    type: boolean
                  nodesPerReplica:
                    description: Above 1, each replica is a LeaderWorkerSet group on that many whole nodes.
                    type: integer
                  weights:
                    description: The precision of the weights.
                    type: string
                  kvCache:
                    description: The precision of the KV cache.
                    type: string
                  groups:
                    description: 'The replicas, by shape: one group for each pool that it runs in, and those that
                      a move is replacing.'
                    items:
                      description: Replicas of one shape.
                      properties:
                        pool:
                          description: The node pool.
                          type: string
                        gpu:
                          description: Its GPU, or the MIG slice of it.
                          type: string
                        migProfile:
                          type: string
                          description: The slice's profile.
                        tensorParallel:
                          description: GPUs that share each layer.
                          type: integer
                        pipelineParallel:
                          description: Stages that the layers are split into.
                          type: integer
                        dataParallel:
                          description: Engines in a replica, each on tensorParallel GPUs with its own KV cache.
                            They share the experts.
                          type: integer
                        expertParallel:
                          description: Each GPU holds whole experts, and not a part of every one.
                          type: boolean
                        nodesPerReplica:
                          description: Above 1, each replica is a LeaderWorkerSet group on that many whole nodes.
                          type: integer
                        weights:
                          description: The precision of the weights.
                          type: string
                        kvCache:
                          description: The precision of the KV cache.
                          type: string
                        replicas:
                          description: How many.
                          type: integer
                        costPerHour:
                          description: Of their GPUs.
                          type: number
                        outgoing:
                          type: boolean
                          description: Set on a group that a move is replacing.
                      required:
                      - pool
                      - gpu
                      - tensorParallel
                      - weights
                      - kvCache
                      - replicas
                      - costPerHour
                      type: object
                    type: array
                  pools:
                    type: string
                    description: The groups' pools, the largest first, as in h100+h200.
                  replicas:
                    description: Replicas placed.
                    type: integer
                  missingReplicas:
                    description: Replicas wanted, for which there is no room.
                    type: integer
                  nodesToAdd:
                    description: Nodes that a node autoscaler must supply.
                    type: integer
                  maxContext:
                    description: The longest request, in tokens.
                    type: integer
                  maxNumSeqs:
                    description: The most requests that a replica runs at once, in each of its engines.
                    type: integer
                  maxNumBatchedTokens:
                    description: The most tokens in one step.
                    type: integer
                  gpuMemoryUtilization:
                    description: The part of each GPU that vLLM may use.
                    type: number
                  image:
                    description: The vLLM image.
                    type: string
                  modelSource:
                    description: 'Where the model''s config came from: ConfigMap, Catalogue or Hub.'
                    type: string
                  memory:
                    description: How each GPU's memory is spent.
                    properties:
                      totalGiB:
                        description: What CUDA sees.
                        type: number
                      budgetGiB:
                        description: The part that vLLM may use.
                        type: number
                      weightsGiB:
                        description: This GPU's share of the weights.
                        type: number
                      overheadGiB:
                        description: Activations, CUDA graphs and memory outside PyTorch.
                        type: number
                      kvCacheGiB:
                        description: What is left for the KV cache.
                        type: number
                      kvCacheTokens:
                        description: Tokens that a replica's cache holds.
                        type: integer
                      maxConcurrency:
                        description: Requests of maxContext that a replica's cache holds.
                        type: number
                    required:
                    - totalGiB
                    - budgetGiB
                    - weightsGiB
                    - overheadGiB
                    - kvCacheGiB
                    - kvCacheTokens
                    - maxConcurrency
                    type: object
                  predicted:
                    description: How it should serve the declared traffic. Absent at zero replicas.
                    properties:
                      requestsPerSecond:
                        description: Requests finished.
                        type: number
                      outputTokensPerSecond:
                        description: Tokens generated.
                        type: number
                      inputTokensPerSecond:
                        description: Prompt tokens read.
                        type: number
                      percentile:
                        description: The percentile of the three times that follow.
                        type: integer
                      ttftMs:
                        description: Time to the first token.
                        type: number
                      tpotMs:
                        description: Time per output token after the first.
                        type: number
                      latencyMs:
                        description: Time to the last token.
                        type: number
                      low:
                        description: The three times on an engine at the fast end of the estimate's range.
                        properties:
                          ttftMs:
                            description: Time to the first token.
                            type: number
                          tpotMs:
                            description: Time per output token after the first.
                            type: number
                          latencyMs:
                            description: Time to the last token.
                            type: number
                        required:
                        - ttftMs
                        - tpotMs
                        - latencyMs
                        type: object
                      high:
                        description: The same at the slow end, which plans are sized for.
                        properties:
                          ttftMs:
                            description: Time to the first token.
                            type: number
                          tpotMs:
                            description: Time per output token after the first.
                            type: number
                          latencyMs:
                            description: Time to the last token.
                            type: number
                        required:
                        - ttftMs
                        - tpotMs
                        - latencyMs
                        type: object
                      holds:
                        type: boolean
                        description: Whether the replicas keep up and meet the SLO even at the slow end.
                      replicaRequestsPerSecond:
                        type: number
                        description: The highest rate that one replica carries, when the traffic is a rate.
                      replicaConcurrency:
                        type: integer
                        description: The most requests in flight on one replica, when the traffic is a concurrency.
                      limitedBy:
                        description: 'What sets that figure: ttft, tpot, latency, kv_cache, max_num_seqs or saturation.'
                        type: string
                      bottleneck:
                        description: The resource that runs out first.
                        type: string
                      headroomPercent:
                        description: The part of the replicas' capacity that the declared load leaves unused.
                        type: integer
                      prefixHitPercent:
                        type: number
                        description: The part of the prompts' tokens that the prefix cache serves, where the traffic
                          has shared prefixes.
                    required:
                    - requestsPerSecond
                    - outputTokensPerSecond
                    - inputTokensPerSecond
                    - percentile
                    - ttftMs
                    - tpotMs
                    - latencyMs
                    - limitedBy
                    - bottleneck
                    - headroomPercent
                    type: object
                  cost:
                    description: What it costs.
                    properties:
                      perHour:
                        description: The replicas' GPUs at their pool's price.
                        type: number
                      perHourWithNewNodes:
                        description: The same with every node that must be added paid in full. Plans are ranked
                          by this.
                        type: number
                      perMillionOutputTokens:
                        type: number
                        description: At the declared load.
                      perMillionInputTokens:
                        type: number
                        description: At the declared load, for embedding and reranking models.
                      awakePerHour:
                        type: number
                        description: With scaling.minReplicas 0, the replicas that it runs when awake.
                      asleepPerHour:
                        type: number
                        description: With scaling.minReplicas 0, the CPU and memory of its wakers, at placeholder
                          prices.
                      referencePrices:
                        description: The pool states no price, so these figures are placeholders.
                        type: boolean
                    required:
                    - perHour
                    - perHourWithNewNodes
                    - referencePrices
                    type: object
                  confidence:
                    description: How far to trust it.
                    properties:
                      basis:
                        description: Whether a benchmark or live traffic of this model and layout corrected the
                          estimate.
                        enum:
                        - estimated
                        - measured
                        type: string
                      profile:
                        type: string
                        description: The PerformanceProfile of the benchmark.
                      timeFactor:
                        type: number
                        description: 'Its times over the estimated ones: above 1 is slower.'
                      learntTimeFactor:
                        type: number
                        description: The same from live traffic, which then takes the profile's place.
                      level:
                        description: Whether the estimate was checked against runs like this one.
                        enum:
                        - LikeMeasuredRuns
                        - Extrapolated
                        type: string
                      latencyErrorPercent:
                        description: 'The median latency error on such runs or, when extrapolated, on the nearest:
                          it may then be worse.'
                        type: integer
                      timeFactorLow:
                        type: number
                        description: Real times over predicted ones, at the fast end of the range.
                      timeFactorHigh:
                        type: number
                        description: The same at the slow end.
                      kvCacheErrorGiB:
                        description: How far off the KV cache size may be.
                        type: number
                      extrapolations:
                        description: How this differs from the measured runs.
                        items:
                          type: string
                        type: array
                    required:
                    - level
                    - latencyErrorPercent
                    - kvCacheErrorGiB
                    type: object
                  reason:
                    description: Why this plan, in one sentence.
                    type: string
                  warnings:
                    description: What may go wrong with it.
                    items:
                      type: string
                    type: array
                  schedule:
                    description: What scaling.schedule asks for.
                    properties:
                      minReplicas:
                        description: The floor now.
                        type: integer
                      readyBy:
                        type: string
                        description: Set while replicas are started early, for this time.
                      nextMinReplicas:
                        type: integer
                        description: The floor after that.
                      nextAt:
                        type: string
                        description: When that one holds, in UTC.
                      summary:
                        description: The entries, and what ends each.
                        type: string
                    required:
                    - minReplicas
                    - summary
                    type: object
                required:
                - pool
                - gpu
                - tensorParallel
                - weights
                - kvCache
                - replicas
                - maxContext
                - maxNumSeqs
                - maxNumBatchedTokens
                - gpuMemoryUtilization
                - image
                - modelSource
                - memory
                - cost
                - confidence
                - reason
                type: object
              alternatives:
                description: The candidates that lost.
                items:
                  description: A candidate that lost.
                  properties:
                    pool:
                      description: The node pool.
                      type: string
                    gpu:
                      description: Its GPU, or the MIG slice of it.
                      type: string
                    tensorParallel:
                      type: integer
                      description: GPUs that share each layer. Absent when the whole pool is ruled out.
                    pipelineParallel:
                      type: integer
                      description: Stages that the layers are split into.
                    dataParallel:
                      type: integer
                      description: Engines in a replica.
                    expertParallel:
                      type: boolean
                      description: Whether each GPU holds whole experts.
                    nodesPerReplica:
                      type: integer
                      description: Nodes that one replica spans.
                    weights:
                      type: string
                      description: The precision of the weights.
                    kvCache:
                      type: string
                      description: The precision of the KV cache.
                    replicas:
                      type: integer
                      description: Replicas that it would need.
                    costPerHour:
                      type: number
                      description: What they would cost.
                    latencyMs:
                      type: number
                      description: Their time to the last token, at the SLO's percentile.
                    verdict:
                      description: NotAllowed, Illegal, DoesNotFit, MissesSLO, TooFewReplicas, NoRoom, FailedBefore,
                        NeedsLeaderWorkerSet, MayMissSLO, CostsMore, Slower, LostTie, or NotWorthMoving for one
                        that beats a running plan.
                      type: string
                    reason:
                      description: The numbers behind the verdict.
                      type: string
                  required:
                  - pool
                  - gpu
                  - verdict
                  - reason
                  type: object
                type: array
              advice:
                description: Changes that would pay.
                items:
                  description: A change that would pay, and that we do not make unasked.
                  properties:
                    reason:
                      description: The kind of advice, in one word.
                      type: string
                    message:
                      description: What to do, and why.
                      type: string
                    savingPerMonth:
                      type: number
                      description: What it would save. Negative when it would cost more.
                  required:
                  - reason
                  - message
                  type: object
                type: array
              headroom:
                description: Observed headroom.
                properties:
                  percent:
                    type: integer
                    description: The lesser of throughput and KV cache headroom, in percent.
                  bottleneck:
                    type: string
                    description: What runs out first.
                  throughput:
                    type: number
                    description: Observed load against what the replicas can carry within the SLO.
                  kvCache:
                    type: number
                    description: KV cache not in use.
                  memoryBandwidth:
                    type: number
                    description: Memory bandwidth not in use, of what can really be reached.
                  compute:
                    type: number
                    description: Tensor core time not in use.
                  vram:
                    type: number
                    description: Memory not allocated. vLLM takes its share at start, so this does not follow load.
                  recommendedReplicas:
                    type: integer
                    description: Replicas that the observed traffic needs.
                  requestsPerSecond:
                    type: number
                    description: Requests arriving, served or not.
                  ttftP95Ms:
                    type: number
                    description: The 95th percentile of the time to the first token.
                  tpotP95Ms:
                    type: number
                    description: The 95th percentile of the time per output token.
                  sloMissed:
                    type: boolean
                    description: Set while vLLM's counts prove that a target is missed.
                  costPerMillionOutputTokens:
                    type: number
                    description: Of the tokens really served.
                  costPerMillionTokens:
                    type: number
                    description: The same, of input and output together.
                  oomRestarts:
                    type: integer
                    description: Times that the current pods ran out of host or GPU memory.
                type: object
              trafficPeaks:
                description: The observed peak of each recent day, on which traffic advice rests.
                items:
                  description: The busiest minutes of one day.
                  properties:
                    date:
                      description: The day, in UTC.
                      type: string
                    observedHours:
                      description: Hours observed, counted six at a time.
                      type: integer
                    gpus:
                      description: The GPUs that this traffic fills, with no headroom. The peak is where this is
                        highest.
                      type: number
                    requestsPerSecond:
                      description: Requests arriving.
                      type: number
                    concurrency:
                      description: Requests in flight.
                      type: number
                    inputTokens:
                      description: Mean prompt length.
                      type: integer
                    outputTokens:
                      description: Mean answer length.
                      type: integer
                    sharedPrefixPercent:
                      description: The part of the prompts that the prefix cache served.
                      type: integer
                  required:
                  - date
                  - gpus
                  - requestsPerSecond
                  - concurrency
                  - inputTokens
                  - outputTokens
                  - sharedPrefixPercent
                  type: object
                type: array
              learntSpeeds:
                description: Of the shapes that it has run in, the latest first. Plans of this model in the namespace
                  use them.
                items:
                  description: How fast a model really runs in one shape, from live traffic.
                  properties:
                    model:
                      description: Its id, in lower case.
                      type: string
                    gpu:
                      description: The GPU, or the MIG slice.
                      type: string
                    tensorParallel:
                      description: GPUs that share each layer.
                      type: integer
                    pipelineParallel:
                      description: Stages that the layers are split into.
                      type: integer
                    dataParallel:
                      description: Engines in a replica.
                      type: integer
                    weights:
                      description: The precision of the weights.
                      type: string
                    kvCache:
                      description: The precision of the KV cache.
                      type: string
                    engine:
                      description: A hash of vLLM's release and of the settings that change its speed.
                      type: string
                    timeFactor:
                      description: 'A step''s observed time over the estimated: above 1 is slower.'
                      type: number
                    ttftFactor:
                      description: The same for the time to the first token.
                      type: number
                  required:
                  - model
                  - gpu
                  - tensorParallel
                  - pipelineParallel
                  - dataParallel
                  - weights
                  - kvCache
                  - engine
                  type: object
                type: array
              dailyLoad:
                description: The last week, from which Headroom mode knows the daily pattern.
                items:
                  description: One day's load.
                  properties:
                    date:
                      description: The day, in UTC.
                      type: string
                    peaks:
                      description: A byte for each ten minutes, on a log scale, in base64.
                      type: string
                  required:
                  - date
                  - peaks
                  type: object
                type: array
              recentStarts:
                description: The latest starts, by which a schedule and Headroom mode act early.
                items:
                  description: How long one replica took to start.
                  properties:
                    pod:
                      description: Its name.
                      type: string
                    readyAt:
                      description: When it got ready.
                      type: string
                    seconds:
                      description: From its creation until then, with the wait for a node.
                      type: integer
                  required:
                  - pod
                  - readyAt
                  - seconds
                  type: object
                type: array
              sleep:
                description: Where a model with scaling.minReplicas 0 stands.
                properties:
                  phase:
                    description: In all but Awake, the wakers stand behind the Service.
                    enum:
                    - Awake
                    - FallingAsleep
                    - Asleep
                    - Waking
                    type: string
                  since:
                    description: When that began.
                    type: string
                required:
                - phase
                - since
                type: object
              adapters:
                description: How each LoRA adapter stands.
                items:
                  description: One of model.adapters.
                  properties:
                    name:
                      description: Its name.
                      type: string
                    state:
                      description: Loaded in every serving replica, Failed in any, or Pending while none has told
                        of it.
                      enum:
                      - Loaded
                      - Loading
                      - Failed
                      - Pending
                      type: string
                    replicas:
                      description: Serving replicas that have it.
                      type: integer
                    reason:
                      description: The cause in one word.
                      type: string
                    message:
                      description: The cause and, for a failure, the fix.
                      type: string
                  required:
                  - name
                  - state
                  - replicas
                  - reason
                  - message
                  type: object
                type: array
              endpoint:
                type: string
                description: The OpenAI-compatible base URL inside the cluster.
              replicas:
                description: Replicas that exist, of every shape. One that spans nodes counts once.
                type: integer
              readyReplicas:
                description: Replicas that serve.
                type: integer
              selector:
                type: string
                description: The pods' label selector, for autoscalers.
            type: object
            default:
              observedGeneration: -1
