# Generated from operator/plimsoll/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: performanceprofiles.plimsoll.dev
spec:
  group: plimsoll.dev
  scope: Namespaced
  names:
    kind: PerformanceProfile
    singular: performanceprofile
    plural: performanceprofiles
    categories:
    - plimsoll
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Model
      type: string
      jsonPath: .spec.model
    - name: GPU
      type: string
      jsonPath: .spec.gpu
    - name: TP
      type: integer
      jsonPath: .spec.tensorParallel
    - name: vLLM
      type: string
      jsonPath: .spec.vllmVersion
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: A benchmark of one replica. It corrects the plans for that model, GPU and layout in its namespace.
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
            description: What one replica of a model did on one GPU and layout.
            properties:
              model:
                description: The model.id of the deployments, in this namespace, whose plans it corrects.
                maxLength: 253
                minLength: 1
                type: string
              gpu:
                description: A catalogue name, a slice's (H100-SXM-MIG-1g.10gb), or the name of a GPU in a GPUPool's
                  gpuSpec.
                maxLength: 253
                minLength: 1
                type: string
              tensorParallel:
                description: 'GPUs that shared each layer. Default: 1.'
                maximum: 128
                minimum: 1
                type: integer
              pipelineParallel:
                description: 'Stages that the layers were split into. Default: 1.'
                maximum: 128
                minimum: 1
                type: integer
              nodes:
                maximum: 128
                minimum: 1
                type: integer
                description: 'Nodes that the replica ran on. Default: as few as hold it, at eight GPUs each.'
              weights:
                description: 'The precision of the weights as loaded. Default: native.'
                enum:
                - native
                - bf16
                - fp8
                - int8
                - int4
                - mxfp4
                - nvfp4
                type: string
              kvCache:
                description: 'The precision of the KV cache. Default: native.'
                enum:
                - native
                - bf16
                - fp8
                type: string
              vllmVersion:
                maxLength: 30
                pattern: ^v?[0-9]{1,4}\.[0-9]{1,4}(\.[0-9]{1,4})*$
                type: string
                description: The vLLM release. A profile is not used for a deployment on another minor release.
              engineArgs:
                description: The server's flags that change speed, where they differ from those of a plan.
                items:
                  maxLength: 65536
                  type: string
                maxItems: 256
                type: array
              driverVersion:
                maxLength: 253
                minLength: 1
                type: string
                description: The NVIDIA driver, for the record.
              hardwareVerified:
                description: 'Whether DCGM confirmed the GPU during the run. Default: false.'
                type: boolean
              measuredAt:
                maxLength: 40
                type: string
                description: When, in UTC (2026-01-31T12:00:00Z). Of two profiles for one layout, the later wins.
              stages:
                description: The loads that were measured.
                items:
                  description: One load, and what one replica did under it.
                  properties:
                    concurrency:
                      exclusiveMinimum: true
                      maximum: 1000000000.0
                      type: number
                      description: Requests kept in flight.
                      minimum: 0
                    requestsPerSecond:
                      exclusiveMinimum: true
                      maximum: 1000000000.0
                      type: number
                      description: The rate of random arrivals that was offered.
                      minimum: 0
                    requests:
                      description: The lengths of the requests.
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
                            description: 'Mean answer length. Embedding and reranking models have none. Default:
                              250.'
                            maximum: 999999999999999
                            minimum: 1
                            pattern: ^([1-9][0-9]{0,14}|([1-9][0-9]{0,5}(\.[0-9]{1,6})?|0\.0?[1-9][0-9]{0,4})(k|K|Ki|M|Mi|B|G|Gi|T|Ti))$
                            x-kubernetes-int-or-string: true
                          spreadPercent:
                            description: 'Lengths vary evenly by this much either side of their means. Default:
                              0.'
                            maximum: 100
                            minimum: 0
                            type: integer
                          sharedPrefixPercent:
                            description: 'The part of the prompt that is a shared prefix. Default: 0.'
                            maximum: 99
                            minimum: 0
                            type: integer
                        type: object
                      maxItems: 32
                      minItems: 1
                      type: array
                    requestCount:
                      maximum: 1000000000
                      minimum: 1
                      type: integer
                      description: 'Requests in a run that was timed from an idle server to the last answer. Default:
                        a steady state.'
                    outputTokensPerSecond:
                      description: Tokens generated.
                      exclusiveMinimum: true
                      maximum: 1000000000.0
                      type: number
                      minimum: 0
                    ttftMeanMs:
                      exclusiveMinimum: true
                      maximum: 1000000000.0
                      type: number
                      description: Mean time to the first token, less the network's round trip.
                      minimum: 0
                    tpotMeanMs:
                      exclusiveMinimum: true
                      maximum: 1000000000.0
                      type: number
                      description: Mean time per output token after the first.
                      minimum: 0
                  required:
                  - requests
                  - outputTokensPerSecond
                  type: object
                  x-kubernetes-validations:
                  - rule: has(self.concurrency) != has(self.requestsPerSecond)
                    message: set either concurrency or requestsPerSecond
                maxItems: 64
                minItems: 1
                type: array
            required:
            - model
            - gpu
            - stages
            type: object
