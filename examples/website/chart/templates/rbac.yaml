apiVersion: v1
kind: ServiceAccount
metadata:
  name: website-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "website.labels" . | nindent 4 }}
{{- /*
The rules come from the +kubebuilder:rbac markers. Their names don't follow the release's: the operator serves
all namespaces, so Helm must refuse a second release, whose leader would fight with this one's.
*/}}
{{- range .Files.Get "generated/role.yaml" | splitList "---" | compact }}
{{- $role := fromYaml . }}
{{- $metadata := dict "name" $role.metadata.name "labels" (include "website.labels" $ | fromYaml) }}
{{- if eq $role.kind "Role" }}
{{- $_ := set $metadata "namespace" $.Release.Namespace }}
{{- end }}
---
{{ set $role "metadata" $metadata | toYaml }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role.kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $role.kind }}
  name: {{ $metadata.name }}
subjects:
  - kind: ServiceAccount
    name: website-operator
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
