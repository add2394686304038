# The rules of templates/prometheusrule.yaml, by their key in monitoring.prometheusRule.alerts, which gives
# each its `for`, its severity and the number for THRESHOLD. docs/monitoring.md has an entry for each.
#
# Every expression drops the scrape target's labels, so that an alert outlives the operator's pod. What may
# change while an alert holds (a bottleneck, a reason) is looked up in the text: as a label, it would reset `for`.

deploymentDown:
  alert: PlimsollDeploymentDown
  # Loading is no outage at a first start, or when waking from zero.
  expr: |
    max by (namespace, deployment) (plimsoll_replicas{state="ready"}) == 0
    and max by (namespace, deployment) (max_over_time(plimsoll_replicas{state="ready"}[6h])) > 0
    and min by (namespace, deployment) (min_over_time(plimsoll_replicas{state="planned"}[30m])) > 0
    unless on (namespace, deployment) plimsoll_deployment_state{reason="Paused"}
  summary: A model that was serving has no ready replica.
  description: '{{ $labels.namespace }}/{{ $labels.deployment }} has no ready replica, so its requests fail.'

sloMissed:
  alert: PlimsollSLOMissed
  expr: |
    max by (namespace, deployment, latency, percentile) (avg_over_time(plimsoll_slo_missed[5m])) > THRESHOLD
  summary: A model misses its latency target.
  description: >-
    {{ $labels.namespace }}/{{ $labels.deployment }} missed its P{{ $labels.percentile }} {{ $labels.latency }}
    target for {{ $value | humanizePercentage }} of the last 5 minutes.
    {{- with printf "plimsoll_bottleneck{namespace=%q,deployment=%q}" $labels.namespace $labels.deployment | query }}
    The bottleneck is {{ . | first | label "bottleneck" }}.{{ end }}

sloNotMet:
  alert: PlimsollSLONotMet
  expr: |
    max by (namespace, deployment) (plimsoll_slo_met) == 0
  summary: A model has kept missing its SLO, and it has not recovered.
  description: >-
    The condition SLOMet of {{ $labels.namespace }}/{{ $labels.deployment }} is False.
    {{- with printf "plimsoll_slo_met{namespace=%q,deployment=%q}" $labels.namespace $labels.deployment | query }}
    The cause is {{ . | first | label "reason" }}.{{ end }}

headroomLow:
  alert: PlimsollHeadroomLow
  expr: |
    min by (namespace, deployment) (
      avg_over_time(plimsoll_headroom_ratio{resource=~"throughput|kv_cache"}[5m])
    ) < THRESHOLD
  summary: A model can take little more traffic.
  description: >-
    {{ $labels.namespace }}/{{ $labels.deployment }} has {{ $value | humanizePercentage }} headroom.
    {{- with printf "plimsoll_bottleneck{namespace=%q,deployment=%q}" $labels.namespace $labels.deployment | query }}
    The bottleneck is {{ . | first | label "bottleneck" }}.{{ end }}
    {{- with printf "plimsoll_recommended_replicas{namespace=%q,deployment=%q}" $labels.namespace $labels.deployment | query }}
    Replicas recommended: {{ . | first | value }}.{{ end }}

deploymentStalled:
  alert: PlimsollDeploymentStalled
  expr: |
    max by (namespace, deployment) (plimsoll_deployment_state{state="Stalled"})
    unless on (namespace, deployment) ALERTS{alertname=~"PlimsollDrainBlocked|PlimsollCanary.*"}
  summary: An InferenceDeployment gets no further without a change.
  description: >-
    {{ $labels.namespace }}/{{ $labels.deployment }} is Stalled
    {{- with printf "plimsoll_deployment_state{namespace=%q,deployment=%q}" $labels.namespace $labels.deployment | query }}
    ({{ . | first | label "reason" }}){{ end }}. For the fix, run:
    kubectl describe infd -n {{ $labels.namespace }} {{ $labels.deployment }}

drainBlocked:
  alert: PlimsollDrainBlocked
  expr: |
    max by (namespace, deployment) (plimsoll_deployment_state{reason="DrainBlocked"})
  summary: A node's drain waits for a model's only replica, which has nowhere to go.
  description: >-
    The only replica of {{ $labels.namespace }}/{{ $labels.deployment }} holds up a drain, as no pool has room for
    its replacement. For the node and the room needed, run:
    kubectl describe infd -n {{ $labels.namespace }} {{ $labels.deployment }}

gatewayNotReady:
  alert: PlimsollGatewayNotReady
  expr: |
    max by (namespace, deployment) (plimsoll_gateway_ready) == 0
  summary: A Gateway does not serve a model as its resource asks.
  description: >-
    The route of {{ $labels.namespace }}/{{ $labels.deployment }} is missing, or its Gateway has not taken it.
    For the cause, run: kubectl describe infd -n {{ $labels.namespace }} {{ $labels.deployment }}

canaryWithdrawn:
  alert: PlimsollCanaryWithdrawn
  expr: |
    max by (namespace, deployment) (plimsoll_deployment_state{reason=~"CanaryFailed|CanaryWithdrawn"})
  summary: A change was withdrawn after its canary, so a model runs its earlier spec.
  description: >-
    The canary of {{ $labels.namespace }}/{{ $labels.deployment }} was withdrawn
    {{- with printf "plimsoll_deployment_state{namespace=%q,deployment=%q}" $labels.namespace $labels.deployment | query }}
    ({{ . | first | label "reason" }}){{ end }}, and the earlier pods serve. For the cause, run:
    kubectl describe infd -n {{ $labels.namespace }} {{ $labels.deployment }}

canaryWaiting:
  alert: PlimsollCanaryWaiting
  expr: |
    max by (namespace, deployment) (plimsoll_deployment_state{reason=~"AwaitingPromotion|CanaryUndecided"})
  summary: A canary waits for somebody to promote or withdraw it.
  description: >-
    The canary of {{ $labels.namespace }}/{{ $labels.deployment }} waits for a decision
    {{- with printf "plimsoll_deployment_state{namespace=%q,deployment=%q}" $labels.namespace $labels.deployment | query }}
    ({{ . | first | label "reason" }}){{ end }}. Set its annotation plimsoll.dev/promote or plimsoll.dev/withdraw
    to a new value.

replicasMissing:
  alert: PlimsollReplicasMissing
  # During a canary the plan is the new spec's, whose replicas are not due yet.
  expr: |
    (
      max by (namespace, deployment) (plimsoll_replicas{state="created"})
      and on (namespace, deployment) plimsoll_deployment_state{reason=~"Canary|AwaitingPromotion|CanaryUndecided"}
      or max by (namespace, deployment) (plimsoll_replicas{state="planned"})
    ) - max by (namespace, deployment) (plimsoll_replicas{state="ready"}) > 0
    unless on (namespace, deployment) ALERTS{alertname="PlimsollDeploymentStalled", alertstate="firing"}
    unless on (namespace, deployment) plimsoll_deployment_state{reason="Paused"}
  summary: A model has had too few ready replicas for longer than a start takes.
  description: '{{ $labels.namespace }}/{{ $labels.deployment }} lacks {{ $value }} of its planned replicas.'

wakeFailing:
  alert: PlimsollWakeFailing
  expr: |
    sum by (namespace, deployment) (increase(plimsoll_wake_refused_requests_total[15m])) >= THRESHOLD
  summary: A sleeping model's callers get 503.
  description: >-
    {{ $labels.namespace }}/{{ $labels.deployment }} turned away about {{ printf "%.0f" $value }} requests in 15
    minutes, as it woke too slowly or could not wake.

sleepBlocked:
  alert: PlimsollSleepBlocked
  expr: |
    max by (namespace, deployment) (plimsoll_sleep_blocked)
  summary: A model that should sleep when idle keeps its GPUs.
  description: '{{ $labels.namespace }}/{{ $labels.deployment }} cannot sleep. Its SleepBlocked condition has the fix.'

oomRestarts:
  alert: PlimsollOOMRestarts
  # A gauge that falls when a pod goes, which increase() would take for a reset and a rise.
  expr: |
    max by (namespace, deployment) (plimsoll_oom_restarts)
    - min by (namespace, deployment) (min_over_time(plimsoll_oom_restarts[30m])) >= THRESHOLD
  summary: A model's pods run out of memory.
  description: >-
    Out-of-memory restarts of {{ $labels.namespace }}/{{ $labels.deployment }} in 30 minutes: {{ $value }}.

adapterFailed:
  alert: PlimsollAdapterFailed
  expr: |
    max by (namespace, deployment, adapter) (plimsoll_adapter_state{state="Failed"})
  summary: A LoRA adapter cannot be loaded.
  description: >-
    {{ $labels.namespace }}/{{ $labels.deployment }} cannot load its adapter {{ $labels.adapter }}. For the cause, run:
    kubectl describe infd -n {{ $labels.namespace }} {{ $labels.deployment }}

gpuFault:
  alert: PlimsollGPUFault
  expr: |
    max by (namespace, deployment, pod, node, gpu, fault) (plimsoll_gpu_fault) > 0
  summary: A GPU that serves a model is faulty.
  description: >-
    GPU {{ $labels.gpu }} of node {{ $labels.node }} has the fault "{{ $labels.fault }}". It serves pod
    {{ $labels.namespace }}/{{ $labels.pod }}.

telemetryMissing:
  alert: PlimsollTelemetryMissing
  # The second half is for a deployment that has no report at all, not even of what is missing.
  expr: |
    max by (namespace, deployment) (
      plimsoll_telemetry_missing{reason!~"NoReadyPods|WarmingUp|DCGM.*|GPUsNotAttributed"}
    )
    or (
      max by (namespace, deployment) (plimsoll_replicas{state="ready"}) > 0
      unless on (namespace, deployment) plimsoll_headroom_ratio{resource="throughput"}
    )
  summary: A model's headroom is unknown or partial, so alerts and scaling on it are blind.
  description: >-
    {{ $labels.namespace }}/{{ $labels.deployment }} is not fully measured
    {{- range printf "plimsoll_telemetry_missing{namespace=%q,deployment=%q}" $labels.namespace $labels.deployment | query }}
    ({{ . | label "reason" }}){{ end }}. Its HeadroomMeasured condition says what to enable.

gpuTelemetryMissing:
  alert: PlimsollGPUTelemetryMissing
  # One alert for a cause, since one missing exporter touches every deployment.
  expr: |
    count by (reason) (
      max by (namespace, deployment, reason) (plimsoll_telemetry_missing{reason=~"DCGM.*|GPUsNotAttributed"})
    )
  summary: dcgm-exporter's readings are missing, so GPU faults go unseen.
  description: 'Deployments whose headroom lacks GPU readings because of {{ $labels.reason }}: {{ $value }}.'

tokenTimeDrift:
  alert: PlimsollTokenTimeDrift
  expr: |
    max by (namespace, deployment) (avg_over_time(plimsoll_drift_ratio{quantity="token_time"}[15m])) > THRESHOLD
  summary: A model is slower than its plan predicts.
  description: >-
    A token of {{ $labels.namespace }}/{{ $labels.deployment }} takes {{ printf "%.1f" $value }} times as long as
    predicted.

kvCacheDrift:
  alert: PlimsollKVCacheDrift
  expr: |
    min by (namespace, deployment) (
      avg_over_time(plimsoll_drift_ratio{quantity="kv_cache_tokens"}[15m])
    ) < THRESHOLD
  summary: A model's KV cache is smaller than its plan predicts.
  description: >-
    The KV cache of {{ $labels.namespace }}/{{ $labels.deployment }} holds {{ $value | humanizePercentage }} of the
    tokens predicted.

trafficDrift:
  alert: PlimsollTrafficDrift
  # Not the load, which swings every day: headroomLow and idleSpend say when that matters.
  expr: |
    max by (namespace, deployment, quantity) (
      avg_over_time(plimsoll_drift_ratio{quantity=~"input_tokens|output_tokens"}[15m])
    ) > THRESHOLD
    or min by (namespace, deployment, quantity) (
      avg_over_time(plimsoll_drift_ratio{quantity=~"input_tokens|output_tokens"}[15m])
    ) < 1 / THRESHOLD
  summary: A model's requests are not the lengths that it was planned for.
  description: >-
    {{ $labels.quantity }} of {{ $labels.namespace }}/{{ $labels.deployment }} is {{ printf "%.2f" $value }} times
    what spec.traffic declares.

idleSpend:
  alert: PlimsollIdleSpend
  # A long `for` takes in the day's peak; the means bridge a restart of the operator.
  expr: |
    max by (namespace, deployment) (avg_over_time(plimsoll_idle_cost_per_hour[15m])) > THRESHOLD
    and max by (namespace, deployment) (avg_over_time(plimsoll_recommended_replicas[15m]))
    <= max by (namespace, deployment) (avg_over_time(plimsoll_replicas{state="ready"}[15m])) - 1
    unless on (namespace, deployment) plimsoll_deployment_state{reason=~"Canary|AwaitingPromotion|CanaryUndecided"}
  summary: A model has had a replica to spare even at its peak.
  description: >-
    {{ $labels.namespace }}/{{ $labels.deployment }} runs more replicas than it needs, and
    {{ printf "%.2f" $value }} an hour of its cost is idle.

billJump:
  alert: PlimsollBillJump
  # Against the week's peak, so that a daily swing is no jump. Of all pools, so that a move is none either.
  expr: |
    sum(max by (pool, line) (plimsoll_pool_bill_per_hour))
    > THRESHOLD * max_over_time(sum(max by (pool, line) (plimsoll_pool_bill_per_hour))[7d:5m] offset 6h)
  summary: The GPU bill is well above last week's peak.
  description: >-
    The pools now cost {{ printf "%.2f" $value }} an hour. To see who holds the GPUs, run:
    plimsoll status --by namespace

poolIdle:
  alert: PlimsollPoolIdle
  expr: |
    sum by (pool) (max by (pool, holder) (avg_over_time(plimsoll_pool_held_per_hour{holder=~"idle|unavailable"}[15m])))
    / sum by (pool) (max by (pool, holder) (avg_over_time(plimsoll_pool_held_per_hour[15m]))) > THRESHOLD
  summary: Much of a pool's bill is for GPUs that no pod holds, even at its peak.
  description: '{{ $value | humanizePercentage }} of the bill of pool {{ $labels.pool }} is for GPUs that no pod holds.'

operatorDown:
  alert: PlimsollOperatorDown
  # Not `up`, whose job name depends on who scrapes.
  expr: |
    absent(plimsoll_reconciles_total)
  summary: Prometheus gets no metrics from the Plimsoll operator.
  description: Models keep serving, but nothing is planned, scaled or woken, and no other Plimsoll alert can fire.

operatorFailing:
  alert: PlimsollOperatorFailing
  expr: |
    60 * sum(rate(plimsoll_reconcile_errors_total[5m])) > THRESHOLD
  summary: The Plimsoll operator's reconciles keep failing.
  description: '{{ printf "%.1f" $value }} reconciles fail a minute. The operator''s log names the resources.'

operatorStuck:
  alert: PlimsollOperatorStuck
  expr: |
    sum(increase(plimsoll_scrape_duration_seconds_count[10m])) == 0 and count(plimsoll_reconciles_total) > 0
  summary: The Plimsoll operator answers, but does no work.
  description: It has finished no round of readings in 10 minutes. Its /readyz says what it waits for.
