# No Website can be written while no replica answers the webhooks.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: website-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "website.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "website.selector" . | nindent 6 }}
