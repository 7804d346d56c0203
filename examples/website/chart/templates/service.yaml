apiVersion: v1
kind: Service
metadata:
  name: website-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "website.labels" . | nindent 4 }}
spec:
  selector: {{- include "website.selector" . | nindent 4 }}
  ports:
    - name: webhooks
      port: 443
      targetPort: webhooks
    - name: metrics
      port: 8443
      targetPort: metrics
