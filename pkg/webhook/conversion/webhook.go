// Package conversion answers the API server's requests to convert custom resources
// between versions. A kind converts either through the methods of its types (see
// pkg/conversion) or through a Converter in a Registry. The webhook builder serves
// both at /convert.
package conversion

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/vane/vane/internal/encoding/jsonscan"
	"github.com/vane/vane/internal/webhook/review"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/webhook/conversion/metrics"
)

// limits are higher than admission's, because one review may hold several objects.
// Each of those has a limit of its own.
var limits = review.Limits{Body: 256 << 20, Content: 256 << 20}

// lazyReview is a ConversionReview whose objects are split one at a time, so that a list
// of millions of small values fails at the first.
type lazyReview struct {
	metav1.TypeMeta `json:",inline"`
	Request         *struct {
		UID               types.UID       `json:"uid"`
		DesiredAPIVersion string          `json:"desiredAPIVersion"`
		Objects           json.RawMessage `json:"objects"`
	} `json:"request"`
}

// answer is a ConversionReview with its response. Every operator that uses the builder links
// this package, and apiextensions' own type would bring all of CustomResourceDefinition along.
type answer struct {
	metav1.TypeMeta `json:",inline"`
	Response        struct {
		UID              types.UID              `json:"uid"`
		ConvertedObjects []runtime.RawExtension `json:"convertedObjects"`
		Result           metav1.Status          `json:"result"`
	} `json:"response"`
}

// NewWebhookHandler returns a handler of ConversionReviews for the kinds in scheme.
// A Converter in registry, which may be nil, takes precedence over a type's methods.
func NewWebhookHandler(scheme *runtime.Scheme, registry Registry) http.Handler {
	if registry == nil {
		registry = NewRegistry()
	}
	return &handler{scheme: scheme, decoder: NewDecoder(scheme), registry: registry}
}

type handler struct {
	scheme   *runtime.Scheme
	decoder  *Decoder
	registry Registry
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	logger := log.Log.WithName("conversion-webhook")

	if r.Header.Get("Content-Type") == "" {
		// Tests of conversions often post without one.
		r = r.Clone(r.Context())
		r.Header = http.Header{"Content-Type": {runtime.ContentTypeJSON}}
	}
	var in lazyReview
	err := review.Read(w, r, limits, &in)
	if err == nil && in.Request == nil {
		err = errors.New("the ConversionReview has no request")
	}
	if err != nil {
		logger.Error(err, "Refused a request")
		http.Error(w, err.Error(), int(review.Status(err)))
		return
	}

	out := answer{TypeMeta: in.TypeMeta}
	response := &out.Response
	response.UID, response.Result = in.Request.UID, metav1.Status{Status: metav1.StatusSuccess}
	if response.ConvertedObjects, err = h.convertAll(log.IntoContext(r.Context(), logger), in.Request.Objects, in.Request.DesiredAPIVersion); err != nil {
		logger.Error(err, "Conversion failed", "requestID", in.Request.UID)
		response.Result = metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
	}
	if err := review.Write(w, &out); err != nil {
		logger.Error(err, "Could not answer", "requestID", in.Request.UID)
	}
}

func (h *handler) convertAll(ctx context.Context, objects json.RawMessage, apiVersion string) ([]runtime.RawExtension, error) {
	wanted, err := schema.ParseGroupVersion(apiVersion)
	if err != nil {
		return nil, fmt.Errorf("desiredAPIVersion: %w", err)
	}
	list := jsonscan.At(objects)
	if len(objects) == 0 || list.Null() {
		return nil, nil
	}
	var converted []runtime.RawExtension
	for list.Expect('['); list.More(']'); {
		object := list.Value()
		if err := review.CheckObject(object); err != nil {
			return nil, fmt.Errorf("converting an object to %s: %w", wanted, err)
		}
		raw, err := h.convert(ctx, object, wanted)
		if err != nil {
			return nil, fmt.Errorf("converting %s to %s: %w", describe(object), wanted, err)
		}
		converted = append(converted, runtime.RawExtension{Raw: raw})
	}
	if list.Failed() {
		return nil, errors.New("the request's objects are not a list")
	}
	return converted, nil
}

func (h *handler) convert(ctx context.Context, raw []byte, wanted schema.GroupVersion) (_ []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			metrics.WebhookPanics.WithLabelValues().Inc()
			err = review.Recovered(ctx, cause)
		}
	}()

	src, from, err := h.decoder.Decode(raw)
	if err != nil {
		return nil, err
	}
	to := wanted.WithKind(from.Kind)
	if to == *from {
		return raw, nil
	}
	if to.Group != from.Group {
		return nil, errors.New("a conversion can't change the group")
	}
	dst, err := h.scheme.New(to)
	if err != nil {
		return nil, err
	}
	converter, ok := h.registry.GetConverter(to.GroupKind())
	if !ok {
		converter = methodConverter{scheme: h.scheme, kind: to.GroupKind()}
	}
	if object, err := meta.Accessor(src); err == nil {
		ctx = log.IntoContext(ctx, log.FromContext(ctx, "object", klog.KObj(object)))
	}
	dst.GetObjectKind().SetGroupVersionKind(to)
	if err := converter.ConvertObject(ctx, src, dst); err != nil {
		return nil, err
	}
	// Again, since a converter that copies whole structs brings the old version along.
	dst.GetObjectKind().SetGroupVersionKind(to)
	return json.Marshal(dst)
}

// describe names an object for an error message, even if it doesn't fit its Go type.
func describe(raw []byte) string {
	var object metav1.PartialObjectMetadata
	if json.Unmarshal(raw, &object) != nil || object.Kind == "" {
		return "an object"
	}
	return fmt.Sprintf("%s %s from %s", object.Kind, klog.KObj(&object), object.APIVersion)
}

// Decoder decodes the objects of a conversion request, without converting or defaulting them.
type Decoder struct {
	decoder runtime.Decoder
}

// NewDecoder returns a Decoder for the types in scheme.
func NewDecoder(scheme *runtime.Scheme) *Decoder {
	return &Decoder{decoder: serializer.NewCodecFactory(scheme).UniversalDeserializer()}
}

// Decode returns content as the Go type that its apiVersion and kind name.
func (d *Decoder) Decode(content []byte) (runtime.Object, *schema.GroupVersionKind, error) {
	return d.decoder.Decode(content, nil, nil)
}

// DecodeInto decodes content into an object of the same version and kind.
func (d *Decoder) DecodeInto(content []byte, into runtime.Object) error {
	return runtime.DecodeInto(d.decoder, content, into)
}
