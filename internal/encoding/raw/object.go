// Package raw cuts the API server's responses into encoded objects,
// and finds their metadata without decoding them.
package raw

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/vane/vane/internal/encoding/compactjson"
)

// Encoding is how an object's bytes are written.
type Encoding uint8

// The encodings of an object.
const (
	JSON Encoding = iota
	Protobuf
	// CompactJSON is JSON as the cache keeps it. Call AsJSON before any other method.
	CompactJSON
)

// Form is what a list or a watch asks the server for. The server may answer in JSON anyway.
type Form uint8

// The forms of a resource.
const (
	AsJSON Form = iota
	AsProtobuf
	AsMetadata
)

func (f Form) String() string { return [...]string{"json", "protobuf", "metadata"}[f] }

// Object is an encoded object: a JSON document, or a protobuf message without
// Kubernetes' envelope.
type Object struct {
	Encoding Encoding
	Data     []byte
	Symbols  *compactjson.Symbols // for CompactJSON
}

// AsJSON turns compact JSON back into JSON, and returns any other object as it is.
func (o Object) AsJSON() Object {
	if o.Encoding != CompactJSON {
		return o
	}
	var r compactjson.Reader
	r.Reset(o.Data, o.Symbols)
	return Object{Data: r.AppendJSON(make([]byte, 0, 4*len(o.Data)))}
}

// ForScan is AsJSON, but may leave out whatever Scan doesn't read.
func (o Object) ForScan() Object {
	if o.Encoding != CompactJSON {
		return o
	}
	var r compactjson.Reader
	r.Reset(o.Data, o.Symbols)
	if !r.Enter("metadata") || r.Kind() != compactjson.Object {
		return o.AsJSON()
	}
	return Object{Data: append(r.AppendExcept(append(make([]byte, 0, 512), `{"metadata":`...), "managedFields"), '}')}
}

// Meta is what the cache needs of an object's metadata. Its slices point into the
// object's data.
type Meta struct {
	Name, Namespace, GenerateName []byte
	UID, ResourceVersion          []byte
	// Controller is the UID of the controlling owner.
	Controller []byte
	Labels     []Label

	Terminating   bool // it has a deletion timestamp
	HasGrace      bool // its deletion grace period is not zero
	HasFinalizers bool
	// EndsInitialEvents marks the bookmark that closes a streaming list.
	EndsInitialEvents bool
}

// Lingers reports whether the object is deleted, and kept by a finalizer or a grace period.
func (m *Meta) Lingers() bool { return m.Terminating && (m.HasFinalizers || m.HasGrace) }

// Label is one label of an object.
type Label struct{ Key, Value []byte }

// ErrMalformed is wrapped by the error for data that arrived whole and makes no sense.
var ErrMalformed = errors.New("malformed data")

// Scan fills m from the object's metadata, reusing m's storage.
func (o Object) Scan(m *Meta) error {
	*m = Meta{Labels: m.Labels[:0]}
	scan := scanJSONMeta
	if o.Encoding == Protobuf {
		scan = scanProtoMeta
	}
	if !scan(o.Data, m) {
		return fmt.Errorf("reading an object's metadata: %w", ErrMalformed)
	}
	return nil
}

// Metadata returns the encoded ObjectMeta, or nil if the object has none.
func (o Object) Metadata() []byte {
	if o.Encoding == Protobuf {
		return protoField(o.Data, objectMetadata)
	}
	c, found := jsonMember(o.Data, "metadata")
	if !found {
		return nil
	}
	return c.Value()
}

// Unmarshal decodes the object with Kubernetes' own decoders.
func (o Object) Unmarshal(into runtime.Object) error {
	if o.Encoding != Protobuf {
		return json.Unmarshal(o.Data, into)
	}
	message, ok := into.(interface{ Unmarshal([]byte) error })
	if !ok {
		return fmt.Errorf("the server sent protobuf, which %T can't read", into)
	}
	return message.Unmarshal(o.Data)
}

func (m *Meta) noteAnnotation(key, value []byte) {
	if string(key) == metav1.InitialEventsAnnotationKey && string(value) == "true" {
		m.EndsInitialEvents = true
	}
}
