package testapi

import (
	_ "embed"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"
)

//go:embed widgets.yaml
var manifest []byte

// CRD returns a new copy of Widget's definition.
func CRD() *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	utilruntime.Must(yaml.UnmarshalStrict(manifest, crd))
	return crd
}

// CRDInGroup returns the same definition in another API group, for a test that
// installs or removes a kind without disturbing others.
func CRDInGroup(group string) *apiextensionsv1.CustomResourceDefinition {
	crd := CRD()
	crd.Name = crd.Spec.Names.Plural + "." + group
	crd.Spec.Group = group
	return crd
}
