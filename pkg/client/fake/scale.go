package fake

import (
	"fmt"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	autoscalingv1ac "k8s.io/client-go/applyconfigurations/autoscaling/v1"

	"github.com/vane/vane/pkg/client"
)

var scaleKind = autoscalingv1.SchemeGroupVersion.WithKind("Scale")

// isScale tells a Scale from its parent, which callers may pass in its place.
func isScale(body any) bool {
	switch body := body.(type) {
	case *autoscalingv1.Scale, *autoscalingv1ac.ScaleApplyConfiguration:
		return true
	case schema.ObjectKind:
		return body.GroupVersionKind() == scaleKind
	default:
		return false
	}
}

func requireScalable(gvk schema.GroupVersionKind) error {
	if !scalable.Has(gvk.GroupKind()) {
		return fmt.Errorf("unimplemented scale subresource for resource %s: supply it to the fake client with interceptor.Funcs", gvk.Kind)
	}
	return nil
}

// scaleOf returns the Scale that stands for parent.
func scaleOf(parent *document) (*document, error) {
	if err := requireScalable(parent.GroupVersionKind()); err != nil {
		return nil, err
	}
	selector, err := podSelector(parent)
	if err != nil {
		return nil, fmt.Errorf("reading the selector of %q: %w", parent.GetName(), err)
	}
	return documentOf(&autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:         parent.GetNamespace(),
			Name:              parent.GetName(),
			UID:               parent.GetUID(),
			ResourceVersion:   parent.GetResourceVersion(),
			CreationTimestamp: parent.GetCreationTimestamp(),
		},
		Spec:   autoscalingv1.ScaleSpec{Replicas: replicas(parent, "spec", 1)},
		Status: autoscalingv1.ScaleStatus{Replicas: replicas(parent, "status", 0), Selector: selector},
	}, scaleKind)
}

func replicas(doc *document, section string, otherwise int32) int32 {
	if n, found, _ := unstructured.NestedInt64(doc.Object, section, "replicas"); found {
		return int32(n)
	}
	return otherwise
}

func podSelector(parent *document) (string, error) {
	raw, _, _ := unstructured.NestedFieldNoCopy(parent.Object, "spec", "selector")
	if parent.GetKind() == "ReplicationController" {
		raw = map[string]any{"matchLabels": raw}
	}
	var spec metav1.LabelSelector
	if err := transcode(raw, &spec); err != nil {
		return "", err
	}
	selector, err := metav1.LabelSelectorAsSelector(&spec)
	if err != nil {
		return "", err
	}
	return selector.String(), nil
}

// respondScale fills each target with the Scale or with the parent, as its type asks.
func (c *fakeClient) respondScale(parent *document, targets ...any) error {
	scale, err := scaleOf(parent)
	if err != nil {
		return err
	}
	for _, target := range targets {
		doc := parent
		if isScale(target) {
			doc = scale
		}
		if err := c.respond(target, doc); err != nil {
			return err
		}
	}
	return nil
}

func (c *fakeClient) getScale(obj, body client.Object) error {
	if !isScale(body) {
		return wrongBody(body, "Scale")
	}
	live, err := c.read(client.ObjectKeyFromObject(obj), obj)
	if err != nil {
		return err
	}
	return c.respondScale(live, obj, body)
}

func (c *fakeClient) patchScale(req request, live *document, patchType types.PatchType, patch []byte, body client.Object) error {
	scale, err := scaleOf(live)
	if err != nil {
		return err
	}
	if scale, err = patched(scale, patchType, patch, &autoscalingv1.Scale{}); err != nil {
		return err
	}
	return c.rescale(req, live, scale, body)
}

// rescale writes scale's replica count to live, on condition of scale's version.
func (c *fakeClient) rescale(req request, live, scale *document, targets ...any) error {
	if err := requireScalable(req.gvk); err != nil {
		return err
	}
	doc := live.DeepCopy()
	if err := copyScale(doc, scale); err != nil {
		return err
	}
	doc, err := c.replace(req, live, doc)
	if err != nil {
		return err
	}
	return c.respondScale(doc, targets...)
}

func (c *fakeClient) applyScale(req request, scale *document, target any) error {
	if err := requireScalable(req.gvk); err != nil {
		return err
	}
	if _, _, err := c.target(req); err != nil {
		return err
	}
	config := &document{}
	config.SetGroupVersionKind(req.gvk)
	if err := copyScale(config, scale); err != nil {
		return err
	}
	req.force = true // existing tests scale objects whose creator owns the count
	doc, err := c.apply(req, config)
	if err != nil {
		return err
	}
	return c.respondScale(doc, target)
}

func copyScale(parent, scale *document) error {
	parent.SetResourceVersion(scale.GetResourceVersion())
	return unstructured.SetNestedField(parent.Object, int64(replicas(scale, "spec", 0)), "spec", "replicas")
}
