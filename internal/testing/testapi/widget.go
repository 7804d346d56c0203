// Package testapi defines Widget, a small custom resource for Vane's tests.
package testapi

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

var (
	// GroupVersion is where Widget is served.
	GroupVersion = schema.GroupVersion{Group: "test.vane.dev", Version: "v1"}
	// WidgetKind is Widget's kind.
	WidgetKind = GroupVersion.WithKind("Widget")
)

// Widget is namespaced, and has status and scale subresources.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   WidgetSpec   `json:"spec,omitzero"`
	Status WidgetStatus `json:"status,omitzero"`
}

// WidgetSpec is what a user asks for.
type WidgetSpec struct {
	// Color is a selectable field, spec.color.
	Color    string `json:"color,omitempty"`
	Replicas int32  `json:"replicas,omitempty"`
	// Size is any string to the server, so it can hold what this type can't decode.
	Size     *resource.Quantity `json:"size,omitempty"`
	Tags     []string           `json:"tags,omitempty"`
	Settings map[string]string  `json:"settings,omitempty"`
}

// WidgetStatus is what a controller reports.
type WidgetStatus struct {
	Phase              string             `json:"phase,omitempty"`
	Message            string             `json:"message,omitempty"`
	Replicas           int32              `json:"replicas,omitempty"`
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

// WidgetList is a list of Widgets.
type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Widget `json:"items"`
}

// AddToScheme registers Widget and WidgetList.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &Widget{}, &WidgetList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}

// Scheme returns a new scheme with the built-in kinds and Widget.
func Scheme() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(s))
	utilruntime.Must(AddToScheme(s))
	return s
}

// DeepCopy returns a Widget that shares nothing with w.
func (w *Widget) DeepCopy() *Widget {
	out := *w
	out.ObjectMeta = *w.ObjectMeta.DeepCopy()
	if w.Spec.Size != nil {
		out.Spec.Size = new(w.Spec.Size.DeepCopy())
	}
	out.Spec.Tags = slices.Clone(w.Spec.Tags)
	out.Spec.Settings = maps.Clone(w.Spec.Settings)
	out.Status.Conditions = slices.Clone(w.Status.Conditions)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (w *Widget) DeepCopyObject() runtime.Object { return w.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (l *WidgetList) DeepCopyObject() runtime.Object {
	out := *l
	l.DeepCopyInto(&out.ListMeta)
	out.Items = slices.Clone(l.Items)
	for i := range out.Items {
		out.Items[i] = *l.Items[i].DeepCopy()
	}
	return &out
}
