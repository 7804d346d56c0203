{{- /*
These come from the +kubebuilder:webhook markers. The operator writes their caBundle, and because the chart
never names that field, an upgrade leaves it alone.
*/}}
{{- range .Files.Get "generated/manifests.yaml" | splitList "---" | compact }}
{{- $configuration := fromYaml . }}
{{- $_ := set $configuration.metadata "labels" (include "website.labels" $ | fromYaml) }}
{{- range $configuration.webhooks }}
{{- $_ := set .clientConfig.service "namespace" $.Release.Namespace }}
{{- end }}
---
{{ toYaml $configuration }}
{{- end }}
