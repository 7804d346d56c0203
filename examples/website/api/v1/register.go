// Package v1 defines the Website resource.
//
// +kubebuilder:object:generate=true
// +groupName=examples.vane.dev
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of Website.
var GroupVersion = schema.GroupVersion{Group: "examples.vane.dev", Version: "v1"}

// AddToScheme registers Website and WebsiteList.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Website{}, &WebsiteList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
