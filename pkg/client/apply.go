package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/internal/hooks"
)

// ApplyConfigurationFromUnstructured lets u be passed to Apply, which then
// replaces it with the response. Write u by hand or load it from a manifest: one
// converted from a Go struct would claim that struct's zero fields too.
func ApplyConfigurationFromUnstructured(u *unstructured.Unstructured) runtime.ApplyConfiguration {
	return &unstructuredConfiguration{u}
}

type unstructuredConfiguration struct {
	*unstructured.Unstructured
}

func (*unstructuredConfiguration) IsApplyConfiguration() {}

func (c *client) Apply(ctx context.Context, obj runtime.ApplyConfiguration, opts ...ApplyOption) error {
	return c.apply(ctx, obj, "", nil, new(ApplyOptions).ApplyOptions(opts))
}

// apply sends body to obj's address, and answers in obj. A nil body stands for obj.
func (c *client) apply(ctx context.Context, obj runtime.ApplyConfiguration, subresource string, body runtime.ApplyConfiguration, options *ApplyOptions) error {
	address, stated, err := describe(obj)
	if err != nil {
		return err
	}
	sent, data := address, stated
	if body != nil {
		if sent, data, err = describe(body); err != nil {
			return err
		}
	}
	w, err := c.newWrite(hooks.Patch, address, subresource)
	if err != nil {
		return err
	}
	w.PatchType, w.PatchBody = types.ApplyPatchType, data
	w.skipOwnWrites = options.DisableReadYourWritesConsistency
	p := patching{client: c, write: w, params: options.AsPatchOptions(), read: address}
	p.exchange = func(w write) error {
		w.request.SetHeader("Accept", runtime.ContentTypeJSON)
		response, err := c.commit(ctx, w)
		if err != nil || len(response.Object.Data) == 0 || response.IsStatus() {
			return err
		}
		answer := response.Object.Data
		if sent.Kind != address.Kind {
			answer, err = overlay(stated, answer)
		}
		if err == nil {
			err = decodeConfiguration(answer, obj)
		}
		if err != nil {
			return fmt.Errorf("the server applied %s %s, but its response doesn't fit %T: %w", address.Kind, w.Key, obj, err)
		}
		return nil
	}
	return p.run(ctx)
}

// describe returns the kind and key that an apply configuration states, and its JSON.
func describe(obj runtime.ApplyConfiguration) (*metav1.PartialObjectMetadata, []byte, error) {
	if v := reflect.ValueOf(obj); v.Kind() != reflect.Pointer || v.IsNil() {
		return nil, nil, fmt.Errorf("an apply configuration must be a non-nil pointer, but got %T", obj)
	}
	if u, ok := obj.(*unstructuredConfiguration); ok && u.Unstructured == nil {
		return nil, nil, errors.New("the unstructured apply configuration is nil")
	}
	address := &metav1.PartialObjectMetadata{}
	data, err := json.Marshal(obj)
	if err == nil {
		err = decode.Unmarshal(raw.Object{Data: data}, address)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("encode the apply configuration %T: %w", obj, err)
	}
	if address.APIVersion == "" || address.Kind == "" {
		return nil, nil, fmt.Errorf("the apply configuration %T must state its apiVersion and kind", obj)
	}
	return address, data, nil
}

// overlay lays a response of another kind, such as a Scale, over the JSON of its parent, which keeps its kind.
func overlay(parent, response []byte) ([]byte, error) {
	var fields map[string]any
	if err := utiljson.Unmarshal(response, &fields); err != nil {
		return nil, err
	}
	if spec, ok := fields["spec"].(map[string]any); ok && fields["kind"] == "Scale" && spec["replicas"] == nil {
		spec["replicas"] = 0 // which the server leaves out
	}
	delete(fields, "apiVersion")
	delete(fields, "kind")
	patch, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergePatch(parent, patch)
}

func decodeConfiguration(body []byte, into runtime.ApplyConfiguration) error {
	if u, ok := into.(runtime.Unstructured); ok {
		return decodeUnstructured(body, u)
	}
	fresh := blank(into)
	if err := decode.Unmarshal(raw.Object{Data: body}, fresh); err != nil {
		return err
	}
	assign(into, fresh)
	return nil
}
