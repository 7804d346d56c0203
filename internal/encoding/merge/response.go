package merge

import (
	"encoding/json"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/internal/encoding/tag"
)

// smallResponse is the size up to which it is cheaper to keep a response than to see whether that is needed.
const smallResponse = 2 << 10

// Response is an object as the server sent it.
type Response struct {
	// JSON has no managedFields. It may be nil if the Go value had all of it.
	JSON []byte
	// Type is what it was read into, or nil if that was unstructured.
	Type reflect.Type

	kind            schema.GroupVersionKind
	namespace, name string
}

var responses tag.Table[*Response]

// Remember keeps the JSON that obj was decoded from, for as long as the program has a copy of its resourceVersion.
// It is for an object that no cache holds, and does nothing for protobuf.
func Remember(obj metav1.Object, kind schema.GroupVersionKind, sent raw.Object) {
	version := obj.GetResourceVersion()
	if version == "" || sent.Encoding != raw.JSON {
		return
	}
	r := &Response{JSON: sent.WithoutManagedFields().Data, kind: kind, namespace: obj.GetNamespace(), name: obj.GetName()}
	if _, schemaless := obj.(runtime.Unstructured); !schemaless {
		r.Type = reflect.TypeOf(obj)
		if len(r.JSON) > smallResponse && reproduces(obj, r.JSON) {
			r.JSON = nil
		}
	}
	obj.SetResourceVersion(responses.Attach(version, r))
}

// Recall returns what was remembered with obj's resourceVersion, or nil if that was no response with this object.
func Recall(obj metav1.Object, kind schema.GroupVersionKind) *Response {
	r := responses.Lookup(obj.GetResourceVersion())
	if r == nil || r.kind != kind || r.name != obj.GetName() || r.namespace != "" && r.namespace != obj.GetNamespace() {
		return nil
	}
	return r
}

// reproduces reports whether obj encodes to the document.
func reproduces(obj metav1.Object, document []byte) bool {
	encoded, err := json.Marshal(obj)
	return err == nil && alike(encoded, document)
}
