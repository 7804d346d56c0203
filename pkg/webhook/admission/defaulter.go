package admission

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/encoding/jsonedit"
)

// Defaulter changes objects of type T before they are stored.
//
// If Default changes anything, the patch holds those changes, and adds the missing fields
// that have no omitempty, and empty structs for the schema's defaults to fill. Everything
// else stays as the user wrote it: fields that T lacks, a quantity's spelling, and the
// absence of an optional struct that has required fields.
type Defaulter[T runtime.Object] interface {
	// Default changes obj in place. An error rejects the write, as a Validator's does.
	// It isn't called for a delete.
	Default(ctx context.Context, obj T) error
}

// CustomDefaulter is a Defaulter of any object.
//
// Deprecated: use Defaulter with the object's own type.
type CustomDefaulter = Defaulter[runtime.Object]

// DefaulterOption adjusts a defaulting webhook.
type DefaulterOption func(*defaulterOptions)

type defaulterOptions struct {
	prune bool
}

// DefaulterRemoveUnknownOrOmitableFields makes the patch also remove the fields that
// the Go type lacks, and those that it omits because they are empty.
func DefaulterRemoveUnknownOrOmitableFields(o *defaulterOptions) { o.prune = true }

// WithDefaulter returns a mutating webhook that calls defaulter.
func WithDefaulter[T runtime.Object](scheme *runtime.Scheme, defaulter Defaulter[T], opts ...DefaulterOption) *Webhook {
	return newDefaulting(defaulter, decoderFor[T](scheme), opts)
}

// WithCustomDefaulter is WithDefaulter for objects of obj's type.
func WithCustomDefaulter(scheme *runtime.Scheme, obj runtime.Object, defaulter CustomDefaulter, opts ...DefaulterOption) *Webhook {
	return newDefaulting(defaulter, decoderLike(scheme, obj), opts)
}

func newDefaulting[T runtime.Object](defaulter Defaulter[T], decode func(runtime.RawExtension) (T, error), opts []DefaulterOption) *Webhook {
	d := defaulting[T]{defaulter: defaulter, decode: decode}
	for _, opt := range opts {
		opt(&d.defaulterOptions)
	}
	return &Webhook{Handler: d}
}

type defaulting[T runtime.Object] struct {
	defaulterOptions
	defaulter Defaulter[T]
	decode    func(runtime.RawExtension) (T, error)
}

func (d defaulting[T]) Handle(ctx context.Context, req Request) Response {
	if req.Operation == admissionv1.Delete {
		return Allowed("") // there is no object to change
	}
	obj, err := d.decode(req.Object)
	if err != nil {
		return Errored(http.StatusBadRequest, fmt.Errorf("decoding the object: %w", err))
	}
	before, err := json.Marshal(obj)
	if err != nil {
		return Errored(http.StatusInternalServerError, fmt.Errorf("encoding the object: %w", err))
	}
	untouched := obj.DeepCopyObject()
	if err := d.defaulter.Default(NewContextWithRequest(ctx, req), obj); err != nil {
		return rejected(err)
	}
	after, err := json.Marshal(obj)
	if err != nil {
		return Errored(http.StatusInternalServerError, fmt.Errorf("encoding the defaulted object: %w", err))
	}

	// A change that the encoding doesn't show, as from a nil map to an empty one, counts too.
	if !d.prune && bytes.Equal(before, after) && reflect.DeepEqual(untouched, obj) {
		return Response{AdmissionResponse: admissionv1.AdmissionResponse{Allowed: true}}
	}
	wanted, err := jsonedit.Edit{Before: before, After: after, Type: reflect.TypeOf(obj), Prune: d.prune}.Replay(req.Object.Raw)
	if err != nil {
		return Errored(http.StatusInternalServerError, fmt.Errorf("applying the defaults: %w", err))
	}
	return PatchResponseFromRaw(req.Object.Raw, wanted)
}
