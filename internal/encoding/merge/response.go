package merge

import (
	"bytes"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/internal/encoding/tag"
)

// response is an object as the server sent it, less its managedFields.
type response struct {
	kind schema.GroupVersionKind
	json []byte
}

var responses tag.Table[response]

// Remember keeps the JSON that obj was decoded from, for as long as the program has a copy of its resourceVersion.
// It is for an object that no cache holds, and does nothing for protobuf.
func Remember(obj metav1.Object, kind schema.GroupVersionKind, sent raw.Object) {
	if version := obj.GetResourceVersion(); version != "" && sent.Encoding == raw.JSON {
		// The clone gives up the room that the managedFields took.
		obj.SetResourceVersion(responses.Attach(version, response{kind, bytes.Clone(sent.WithoutManagedFields().Data)}))
	}
}

// Recall returns what was remembered with obj's resourceVersion, or nil if that was nothing of this kind.
func Recall(obj metav1.Object, kind schema.GroupVersionKind) []byte {
	if sent := responses.Lookup(obj.GetResourceVersion()); sent.kind == kind {
		return sent.json
	}
	return nil
}
