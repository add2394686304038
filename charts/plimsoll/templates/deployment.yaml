{{- $prometheus := .Values.telemetry.prometheus }}
{{- $secrets := dict }}
{{- range $kind, $secret := dict "token" $prometheus.tokenFrom "ca" $prometheus.caFrom }}
{{- if $secret.name }}
{{- $_ := required (printf "set telemetry.prometheus.url to use %sFrom" $kind) $prometheus.url }}
{{- $_ := set $secrets $kind $secret }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "plimsoll.fullname" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  # One holds the Lease and acts; the others stand by.
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "plimsoll.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "plimsoll.labels" . | nindent 8 }}
        # Models' NetworkPolicies let scrapes in by this.
        plimsoll.dev/operator: "true"
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "plimsoll.serviceAccountName" . }}
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: operator
          image: {{ include "plimsoll.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --bind-address=0.0.0.0
            - --metrics-port={{ .Values.metrics.port }}
            - --dcgm-namespace={{ .Values.telemetry.dcgmNamespace }}
            - --scrape-interval={{ .Values.telemetry.scrapeInterval }}
            - --node-wait={{ .Values.placement.nodeWait }}
            - --pool-avoid={{ .Values.placement.poolAvoid }}
            {{- with .Values.placement.maxGPUs }}
            - --max-gpus={{ int64 . }}
            {{- end }}
            - --log-level={{ .Values.logLevel }}
            {{- with $prometheus.url }}
            - {{ printf "--prometheus-url=%s" . | quote }}
            {{- end }}
            {{- range $kind, $_ := $secrets }}
            - --prometheus-{{ $kind }}-file=/etc/plimsoll/prometheus/{{ $kind }}
            {{- end }}
            {{- with (.Values.router).image }}
            - {{ printf "--router-image=%s" . | quote }}
            {{- end }}
            {{- with (.Values.router).proxyImage }}
            - {{ printf "--proxy-image=%s" . | quote }}
            {{- end }}
            {{- with .Values.vllm.image }}
            - {{ printf "--vllm-image=%s" . | quote }}
            {{- end }}
            {{- with (.Values.picker).image }}
            - {{ printf "--picker-image=%s" . | quote }}
            {{- end }}
            - --operator-namespace={{ .Release.Namespace }}
            {{- with .Values.tenants }}
            {{- if .allowPrivileged }}
            - --allow-privileged
            {{- end }}
            {{- if .readHubTokens }}
            - --read-hub-tokens
            {{- end }}
            {{- range .scraperNamespaces }}
            - --scraper-namespace={{ . }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            # A restarted container takes its own Lease back without waiting.
            - name: PLIMSOLL_LEASE_IDENTITY
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # Sleeping models' wakers run from it.
            - name: PLIMSOLL_WAKER_IMAGE
              value: {{ include "plimsoll.image" . | quote }}
            - name: HF_HOME
              value: /var/cache/plimsoll/huggingface
            # The root file system is read-only.
            - name: TMPDIR
              value: /var/cache/plimsoll
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ .Values.metrics.port }}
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
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: cache
              mountPath: /var/cache/plimsoll
            {{- if $secrets }}
            - name: prometheus
              mountPath: /etc/plimsoll/prometheus
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: cache
          emptyDir:
            sizeLimit: {{ .Values.cache.sizeLimit }}
        {{- if $secrets }}
        - name: prometheus
          projected:
            sources:
              {{- range $kind, $secret := $secrets }}
              - secret:
                  name: {{ $secret.name | quote }}
                  items:
                    - {key: {{ $secret.key | quote }}, path: {{ $kind }}}
              {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "plimsoll.selectorLabels" . | nindent 20 }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
