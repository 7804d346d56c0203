// Package api holds the custom resource that the benchmark caches. It imports
// neither library, so that every contender links the same types.
//
// +kubebuilder:object:generate=true
// +groupName=bench.vane.example
// +versionName=v1
package api

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd:maxDescLen=0 paths=. output:crd:dir=.

import (
	_ "embed"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is where Shards are served.
var GroupVersion = schema.GroupVersion{Group: "bench.vane.example", Version: "v1"}

// CRD is the definition of Shard, as YAML.
//
//go:embed bench.vane.example_shards.yaml
var CRD []byte

// AddToScheme registers Shard and ShardList.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &Shard{}, &ShardList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}

// Shard is one member of a replicated service: about 2 KB of JSON.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type Shard struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ShardSpec   `json:"spec"`
	Status ShardStatus `json:"status,omitempty"`
}

// ShardSpec is what a Shard should run.
type ShardSpec struct {
	Image     string              `json:"image"`
	Replicas  *int32              `json:"replicas,omitempty"`
	KeyRange  string              `json:"keyRange"`
	Args      []string            `json:"args,omitempty"`
	Env       []Variable          `json:"env,omitempty"`
	Ports     []Port              `json:"ports,omitempty"`
	Resources corev1.ResourceList `json:"resources,omitempty"`
	Storage   *Storage            `json:"storage,omitempty"`
	Settings  map[string]string   `json:"settings,omitempty"`
}

// Variable is an environment variable.
type Variable struct {
	Name  string `json:"name"`
	Value string `json:"value,omitempty"`
}

// Port is a port that a Shard listens on.
type Port struct {
	Name string `json:"name,omitempty"`
	Port int32  `json:"port"`
}

// Storage is a Shard's disk.
type Storage struct {
	Class string            `json:"class"`
	Size  resource.Quantity `json:"size"`
}

// ShardStatus is what a Shard was last seen to run.
type ShardStatus struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	ReadyReplicas      int32              `json:"readyReplicas,omitempty"`
	Endpoint           string             `json:"endpoint,omitempty"`
	Revision           string             `json:"revision,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

// ShardList is a list of Shards.
//
// +kubebuilder:object:root=true
type ShardList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Shard `json:"items"`
}
