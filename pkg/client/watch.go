package client

import (
	"context"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/encoding/raw"
)

// NewWithWatch is like [New], but the client can also watch.
func NewWithWatch(config *rest.Config, options Options) (WithWatch, error) {
	c, err := newClient(config, options)
	if err != nil {
		return nil, err
	}
	return &watchingClient{Client: withDefaultsOf(options, c), base: c}, nil
}

type watchingClient struct {
	Client
	base *client
}

func (w *watchingClient) Watch(ctx context.Context, list ObjectList, opts ...ListOption) (watch.Interface, error) {
	c := w.base
	r, err := c.resourceOf(list)
	if err != nil {
		return nil, err
	}
	var item runtime.Object
	switch list.(type) {
	case runtime.Unstructured:
		item = &unstructured.Unstructured{}
	case *metav1.PartialObjectMetadataList:
		item = &metav1.PartialObjectMetadata{}
	default:
		if item, err = c.scheme.New(r.kind); err != nil {
			return nil, err
		}
	}
	events := &eventDecoder{NegotiatedSerializer: statusSerializer(), kind: r.kind, item: item}
	if r.endpoint, err = c.newEndpoint(r.kind, events); err != nil {
		return nil, err
	}
	options := new(ListOptions).ApplyOptions(opts)
	params, err := options.params()
	if err != nil {
		return nil, err
	}
	params.Watch, params.Limit, params.Continue = true, 0, ""
	stream, err := r.collection(http.MethodGet, options.Namespace, params).SetHeader("Accept", c.accept(r, r.kind, item)).Watch(ctx)
	return stream, c.explainUnknownField(r.explainNotFound(ctx, err))
}

// eventDecoder decodes the object of each event, once client-go has framed it.
type eventDecoder struct {
	runtime.NegotiatedSerializer
	kind schema.GroupVersionKind
	item runtime.Object
}

func (d *eventDecoder) DecoderToVersion(runtime.Decoder, runtime.GroupVersioner) runtime.Decoder {
	return d
}

func (d *eventDecoder) Decode(data []byte, _ *schema.GroupVersionKind, _ runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	obj := blank(d.item)
	body, err := raw.Open(data)
	if body.IsStatus() {
		obj = &metav1.Status{}
	}
	if err == nil {
		err = decodeInto(body.Object, d.kind, obj)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("decode a watched %s: %w", d.kind.Kind, err)
	}
	return obj, new(body.Type.GroupVersionKind()), nil
}
