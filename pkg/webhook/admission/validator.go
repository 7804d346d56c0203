package admission

import (
	"context"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Warnings are shown to the user, whether or not the request is admitted.
type Warnings []string

// Validator judges writes of objects of type T. An error rejects the write as
// Forbidden, unless it is an API status such as apierrors.NewInvalid makes.
type Validator[T runtime.Object] interface {
	ValidateCreate(ctx context.Context, obj T) (warnings Warnings, err error)
	ValidateUpdate(ctx context.Context, oldObj, newObj T) (warnings Warnings, err error)

	// ValidateDelete gets the object as it is stored.
	ValidateDelete(ctx context.Context, obj T) (warnings Warnings, err error)
}

// CustomValidator is a Validator of any object.
//
// Deprecated: use Validator with the object's own type.
type CustomValidator = Validator[runtime.Object]

// WithValidator returns a validating webhook that calls validator.
func WithValidator[T runtime.Object](scheme *runtime.Scheme, validator Validator[T]) *Webhook {
	return &Webhook{Handler: validating[T]{validator: validator, decode: decoderFor[T](scheme)}}
}

// WithCustomValidator is WithValidator for objects of obj's type.
//
// Deprecated: use WithValidator.
func WithCustomValidator(scheme *runtime.Scheme, obj runtime.Object, validator CustomValidator) *Webhook {
	return &Webhook{Handler: validating[runtime.Object]{validator: validator, decode: decoderLike(scheme, obj)}}
}

type validating[T runtime.Object] struct {
	validator Validator[T]
	decode    func(runtime.RawExtension) (T, error)
}

func (v validating[T]) Handle(ctx context.Context, req Request) Response {
	ctx = NewContextWithRequest(ctx, req)
	op := req.Operation

	var (
		obj, old T
		err      error
	)
	if op == admissionv1.Create || op == admissionv1.Update {
		if obj, err = v.decode(req.Object); err != nil {
			return Errored(http.StatusBadRequest, fmt.Errorf("decoding the object: %w", err))
		}
	}
	if op == admissionv1.Update || op == admissionv1.Delete {
		if old, err = v.decode(req.OldObject); err != nil {
			return Errored(http.StatusBadRequest, fmt.Errorf("decoding the old object: %w", err))
		}
	}

	var warnings Warnings
	switch op {
	case admissionv1.Create:
		warnings, err = v.validator.ValidateCreate(ctx, obj)
	case admissionv1.Update:
		warnings, err = v.validator.ValidateUpdate(ctx, old, obj)
	case admissionv1.Delete:
		warnings, err = v.validator.ValidateDelete(ctx, old)
	case admissionv1.Connect:
		// It writes nothing, and a rule for all operations includes it.
	default:
		return Errored(http.StatusBadRequest, fmt.Errorf("unknown operation %q", op))
	}
	if err != nil {
		return rejected(err).WithWarnings(warnings...)
	}
	return Allowed("").WithWarnings(warnings...)
}
