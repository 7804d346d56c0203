package client

import (
	"encoding/json"
	"fmt"
	"reflect"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/encoding/protokinds"
	"github.com/vane/vane/internal/encoding/raw"
)

// This file holds all that differs between typed, unstructured and metadata-only objects.

// statusSerializer lets client-go read errors and the frames of a watch.
var statusSerializer = sync.OnceValue(func() runtime.NegotiatedSerializer {
	s := runtime.NewScheme()
	metav1.AddToGroupVersion(s, schema.GroupVersion{Version: "v1"})
	return serializer.NewCodecFactory(s).WithoutConversion()
})

// accept returns the Accept header for a response that is read into obj, of the given kind.
func (c *client) accept(r resource, kind schema.GroupVersionKind, obj runtime.Object) string {
	var as string
	switch obj.(type) {
	case *metav1.PartialObjectMetadata:
		as = ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	case *metav1.PartialObjectMetadataList:
		as = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	default:
		if r.protobuf && protokinds.Has(kind, obj) {
			return runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
		}
		return runtime.ContentTypeJSON
	}
	// A server that can't reduce an object to its metadata may send all of it.
	accept := runtime.ContentTypeJSON + as + "," + runtime.ContentTypeJSON
	if c.allowsProtobuf() {
		accept = runtime.ContentTypeProtobuf + as + "," + accept
	}
	return accept
}

// encode returns obj as a request body, without changing it.
func encode(r resource, kind schema.GroupVersionKind, obj Object) (body []byte, contentType string, err error) {
	if _, partial := obj.(*metav1.PartialObjectMetadata); partial {
		return nil, "", fmt.Errorf("a PartialObjectMetadata can't be stored as a whole %s: use Patch, or the full object", kind.Kind)
	}
	if r.protobuf && protokinds.Has(kind, obj) {
		if body, err = obj.(protokinds.Message).Marshal(); err == nil {
			body, err = raw.Wrap(kind.GroupVersion().String(), kind.Kind, body)
		}
		return body, runtime.ContentTypeProtobuf, err
	}
	body, err = encodeJSON(kind, obj)
	return body, runtime.ContentTypeJSON, err
}

func encodeJSON(kind schema.GroupVersionKind, obj Object) ([]byte, error) {
	if u, ok := obj.(runtime.Unstructured); ok {
		return json.Marshal(u.UnstructuredContent())
	}
	stamped := blank(obj)
	assign(stamped, obj)
	stamped.GetObjectKind().SetGroupVersionKind(kind)
	return json.Marshal(stamped)
}

// decodeInto replaces into, which is of the given kind, with object. After an error it
// is unchanged. Typed objects are left without apiVersion and kind, as in client-go.
func decodeInto(object raw.Object, kind schema.GroupVersionKind, into runtime.Object) error {
	if u, ok := into.(runtime.Unstructured); ok {
		return decodeUnstructured(object.Data, u)
	}
	fresh := blank(into)
	if err := decode.Unmarshal(object, fresh); err != nil {
		return err
	}
	switch o := fresh.(type) {
	case *metav1.PartialObjectMetadata:
		o.SetGroupVersionKind(kind)
	case *metav1.PartialObjectMetadataList:
		o.SetGroupVersionKind(kind)
		for i := range o.Items {
			o.Items[i].SetGroupVersionKind(withoutList(kind))
		}
	default:
		fresh.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	}
	assign(into, fresh)
	return nil
}

func decodeUnstructured(body []byte, into runtime.Unstructured) error {
	if _, single := into.(Object); single {
		var fresh unstructured.Unstructured
		if err := decode.Unmarshal(raw.Object{Data: body}, &fresh.Object); err != nil {
			return err
		}
		if fresh.GetKind() == "" {
			return runtime.NewMissingKindErr(string(body))
		}
		into.SetUnstructuredContent(fresh.Object)
		return nil
	}
	var fresh unstructured.UnstructuredList
	if err := fresh.UnmarshalJSON(body); err != nil {
		return err
	}
	if list, ok := into.(*unstructured.UnstructuredList); ok {
		*list = fresh
	} else {
		into.SetUnstructuredContent(fresh.UnstructuredContent())
	}
	return nil
}

// fits reports whether a response can be read into obj, of the given kind.
func fits(body raw.Body, kind schema.GroupVersionKind, obj runtime.Object) bool {
	switch obj.(type) {
	case runtime.Unstructured, *metav1.PartialObjectMetadata:
		return len(body.Object.Data) > 0 && !body.IsStatus()
	}
	return body.Type.Kind == kind.Kind
}

// blank returns a pointer to a new zero value of the type that obj points to.
func blank[T any](obj T) T {
	return reflect.New(reflect.TypeOf(obj).Elem()).Interface().(T)
}

// assign is *to = *from, for pointers of one type.
func assign[T any](to, from T) {
	reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from).Elem())
}
