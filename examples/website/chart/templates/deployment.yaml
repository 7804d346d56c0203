apiVersion: apps/v1
kind: Deployment
metadata:
  name: website-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "website.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels: {{- include "website.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "website.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: website-operator
      # The drain, the manager's GracefulShutdownTimeout of 30 seconds, and time to exit.
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 35 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --leader-elect
            - --drain-timeout={{ int .Values.drainSeconds }}s
            - --own-namespace={{ .Release.Namespace }}
            - --health-probe-bind-address=:8081
            - --metrics-bind-address=:8443
            - --webhook-bind-address=:9443
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - name: probes
              containerPort: 8081
            - name: metrics
              containerPort: 8443
            - name: webhooks
              containerPort: 9443
          livenessProbe:
            httpGet:
              path: /healthz
              port: probes
            timeoutSeconds: 5
          # It passes once the webhook server listens, with a certificate that the API server trusts.
          readinessProbe:
            httpGet:
              path: /readyz
              port: probes
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "website.selector" . | nindent 14 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
