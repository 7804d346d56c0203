package manifest

import (
	"path/filepath"
	"strings"
)

// IsKustomization reports whether the document lists what kustomize is to build.
// Such a file need not state its kind.
func (d Document) IsKustomization() bool {
	if d.GetKind() != "" {
		return d.GroupVersionKind().Group == "kustomize.config.k8s.io" || d.GetKind() == "Kustomization" && d.GetAPIVersion() == ""
	}
	name := filepath.Base(d.place.file)
	return strings.EqualFold(strings.TrimSuffix(name, filepath.Ext(name)), "kustomization")
}

// IsKustomizeFile reports whether the document is input for kustomize and no
// object in its own right: a kustomization, the configuration of a transformer
// (kubebuilder's kustomizeconfig.yaml), a step of a JSON patch, or a CRD patch.
func (d Document) IsKustomizeFile() bool {
	has := func(field string) bool { return d.Object[field] != nil }
	if d.GetKind() == "" && d.GetAPIVersion() == "" && (has("nameReference") || has("varReference") || has("op") && has("path")) {
		return true
	}
	return d.IsKustomization() || d.isCRDPatch()
}

// isCRDPatch recognises the patches that kubebuilder writes, which add a
// conversion webhook or an annotation to a CRD that is defined elsewhere.
func (d Document) isCRDPatch() bool {
	spec, _ := d.Object["spec"].(map[string]any)
	return d.GetKind() == "CustomResourceDefinition" && spec["group"] == nil && spec["names"] == nil &&
		(spec["conversion"] != nil || len(d.GetAnnotations()) > 0)
}
