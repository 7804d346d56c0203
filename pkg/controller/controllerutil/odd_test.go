package controllerutil_test

import (
	"context"
	"encoding/json"
	"net/url"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
)

// accepting gives each write a new version, and leaves the rest of the object as it is.
type accepting struct{ idle }

func (accepting) Update(_ context.Context, obj client.Object, _ ...client.UpdateOption) error {
	obj.SetResourceVersion(obj.GetResourceVersion() + "1")
	return nil
}

func (c accepting) Patch(ctx context.Context, obj client.Object, patch client.Patch, _ ...client.PatchOption) error {
	if _, err := patch.Data(obj); err != nil {
		return err
	}
	return c.Update(ctx, obj)
}

// address panics if its zero value is encoded.
type address struct{ url *url.URL }

func (a address) MarshalJSON() ([]byte, error) { return json.Marshal(a.url.String()) }

type probe struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Target            address `json:"target"`
	Status            int     `json:"status,omitempty"`
}

func (p *probe) DeepCopyObject() runtime.Object {
	return &probe{p.TypeMeta, *p.DeepCopy(), p.Target, p.Status}
}

func TestObjectsThatCanOnlyBeEncodedAsTheyAre(t *testing.T) {
	for name, converge := range map[string]converger{"update": controllerutil.CreateOrUpdate, "patch": controllerutil.CreateOrPatch} {
		t.Run(name+" of content that can't be copied", func(t *testing.T) {
			u := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"name": "u"}}}
			got, err := converge(t.Context(), accepting{}, u, func() error {
				u.Object["spec"] = map[string]any{"replicas": 3, "args": []string{"a"}}
				return nil
			})
			if err != nil || got != controllerutil.OperationResultUpdated {
				t.Errorf("got %s, %v", got, err)
			}
		})
		t.Run(name+" of a type without a zero value", func(t *testing.T) {
			p := &probe{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Target: address{&url.URL{Path: "/"}}}
			got, err := converge(t.Context(), accepting{}, p, func() error {
				if p.Labels = map[string]string{"a": "b"}; name == "update" {
					p.Status++
				}
				return nil
			})
			if err != nil || got != controllerutil.OperationResultUpdated {
				t.Errorf("got %s, %v", got, err)
			}
		})
	}
}
