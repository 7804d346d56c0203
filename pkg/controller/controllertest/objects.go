package controllertest

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ErrorType is a runtime.Object that no scheme knows, for a test of how code fails on one.
type ErrorType struct{}

// GetObjectKind returns nil.
func (ErrorType) GetObjectKind() schema.ObjectKind { return nil }

// DeepCopyObject returns nil.
func (ErrorType) DeepCopyObject() runtime.Object { return nil }

// UnconventionalListType is a custom resource whose list holds pointers.
type UnconventionalListType struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec string `json:"spec,omitempty"`
}

// DeepCopy returns a copy that shares nothing with u.
func (u *UnconventionalListType) DeepCopy() *UnconventionalListType {
	if u == nil {
		return nil
	}
	clone := *u
	u.DeepCopyInto(&clone.ObjectMeta)
	return &clone
}

// DeepCopyObject is DeepCopy for a runtime.Object.
func (u *UnconventionalListType) DeepCopyObject() runtime.Object { return u.DeepCopy() }

// UnconventionalListTypeList is a list whose Items are pointers, where most lists have values.
type UnconventionalListTypeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []*UnconventionalListType `json:"items"`
}

// DeepCopy returns a copy that shares nothing with l.
func (l *UnconventionalListTypeList) DeepCopy() *UnconventionalListTypeList {
	if l == nil {
		return nil
	}
	clone := *l
	l.DeepCopyInto(&clone.ListMeta)
	clone.Items = slices.Clone(l.Items)
	for i, item := range l.Items {
		clone.Items[i] = item.DeepCopy()
	}
	return &clone
}

// DeepCopyObject is DeepCopy for a runtime.Object.
func (l *UnconventionalListTypeList) DeepCopyObject() runtime.Object { return l.DeepCopy() }
