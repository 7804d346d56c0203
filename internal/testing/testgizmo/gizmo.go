// Package testgizmo is a custom resource in three versions, for tests of webhooks.
// Version v1 is the hub. It counts seconds, where v2 counts minutes and v3 hours.
package testgizmo

import (
	"errors"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/pkg/conversion"
)

// V1 is the hub.
type V1 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              Spec `json:"spec,omitempty"`
}

// Spec has the kinds of field that a round trip through Go changes.
type Spec struct {
	Seconds int64              `json:"seconds,omitempty"`
	Size    *resource.Quantity `json:"size,omitempty"`
	Tuning  Tuning             `json:"tuning,omitempty"`
}

// Tuning is encoded even when it is empty.
type Tuning struct {
	Mode string `json:"mode,omitempty"`
}

// V2 is a spoke.
type V2 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Minutes           int64 `json:"minutes"`
}

// V3 is a spoke that can't hold every object.
type V3 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Hours             int64 `json:"hours"`
}

// Hub implements conversion.Hub.
func (*V1) Hub() {}

// ConvertTo implements conversion.Convertible.
func (g *V2) ConvertTo(dst conversion.Hub) error {
	hub := dst.(*V1)
	hub.ObjectMeta, hub.Spec.Seconds = g.ObjectMeta, g.Minutes*60
	return nil
}

// ConvertFrom implements conversion.Convertible.
func (g *V2) ConvertFrom(src conversion.Hub) error {
	hub := src.(*V1)
	g.ObjectMeta, g.Minutes = hub.ObjectMeta, hub.Spec.Seconds/60
	return nil
}

// ConvertTo implements conversion.Convertible.
func (g *V3) ConvertTo(dst conversion.Hub) error {
	if g.Hours < 0 {
		return errors.New("hours are negative")
	}
	hub := dst.(*V1)
	hub.ObjectMeta, hub.Spec.Seconds = g.ObjectMeta, g.Hours*3600
	return nil
}

// ConvertFrom implements conversion.Convertible.
func (g *V3) ConvertFrom(src conversion.Hub) error {
	hub := src.(*V1)
	g.ObjectMeta, g.Hours = hub.ObjectMeta, hub.Spec.Seconds/3600
	return nil
}

// DeepCopyObject implements runtime.Object.
func (g *V1) DeepCopyObject() runtime.Object {
	c := *g
	c.ObjectMeta = *g.DeepCopy()
	if g.Spec.Size != nil {
		c.Spec.Size = new(g.Spec.Size.DeepCopy())
	}
	return &c
}

// DeepCopyObject implements runtime.Object.
func (g *V2) DeepCopyObject() runtime.Object {
	return &V2{TypeMeta: g.TypeMeta, ObjectMeta: *g.DeepCopy(), Minutes: g.Minutes}
}

// DeepCopyObject implements runtime.Object.
func (g *V3) DeepCopyObject() runtime.Object {
	return &V3{TypeMeta: g.TypeMeta, ObjectMeta: *g.DeepCopy(), Hours: g.Hours}
}
