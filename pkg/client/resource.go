package client

import (
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/encoding/protokinds"
	"github.com/vane/vane/pkg/client/apiutil"
)

// resource is the place on the server where one kind is served.
type resource struct {
	kind     schema.GroupVersionKind
	mapping  *meta.RESTMapping
	endpoint rest.Interface
	// protobuf says that the server speaks it for this kind, and that the config allows it.
	protobuf bool
}

// resourceOf returns the resource that serves obj, or the items of a list.
func (c *client) resourceOf(obj runtime.Object) (resource, error) {
	gvk, err := c.itemKind(obj)
	if err != nil {
		return resource{}, err
	}
	return c.resourceFor(gvk)
}

func (c *client) itemKind(obj runtime.Object) (schema.GroupVersionKind, error) {
	gvk, err := c.GroupVersionKindFor(obj)
	if _, single := obj.(Object); !single {
		gvk = withoutList(gvk)
	}
	return gvk, err
}

func withoutList(gvk schema.GroupVersionKind) schema.GroupVersionKind {
	gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	return gvk
}

func (c *client) resourceFor(gvk schema.GroupVersionKind) (resource, error) {
	mapping, err := c.mappingFor(gvk)
	used, ok := c.resources.Load(gvk)
	if !ok {
		if err != nil {
			return resource{}, err
		}
		endpoint, err := c.newEndpoint(gvk, statusSerializer())
		if err != nil {
			return resource{}, err
		}
		used, _ = c.resources.LoadOrStore(gvk, resource{kind: gvk, mapping: mapping, endpoint: endpoint, protobuf: c.allowsProtobuf() && protokinds.HasKind(gvk)})
	}
	// A kind that the mapper has dropped keeps its place, where the server answers NotFound.
	r := used.(resource)
	if err == nil {
		r.mapping = mapping
	}
	return r, nil
}

func (c *client) allowsProtobuf() bool {
	return c.config.ContentType == "" || c.config.ContentType == runtime.ContentTypeProtobuf
}

func (c *client) mappingFor(gvk schema.GroupVersionKind) (*meta.RESTMapping, error) {
	mapping, err := c.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	switch {
	case meta.IsNoMatchError(err):
		return nil, err // unwrapped, since operators assert its type
	case err != nil:
		return nil, fmt.Errorf("find the resource for %s in %s: %w", gvk.Kind, gvk.GroupVersion(), err)
	}
	return mapping, nil
}

func (c *client) newEndpoint(kind schema.GroupVersionKind, decoder runtime.NegotiatedSerializer) (rest.Interface, error) {
	config := rest.CopyConfig(c.config)
	config.ContentConfig = rest.ContentConfig{ContentType: runtime.ContentTypeJSON, NegotiatedSerializer: decoder}
	return apiutil.RESTClientForGVK(kind, true, false, config, serializer.CodecFactory{}, notingAttempts(c.httpClient))
}

// collection starts a request for all objects of a namespace, or of the cluster.
func (r resource) collection(method, namespace string, options runtime.Object) *rest.Request {
	req := r.endpoint.Verb(method).NamespaceIfScoped(namespace, r.namespaced()).Resource(r.mapping.Resource.Resource)
	if options != nil && !reflect.ValueOf(options).Elem().IsZero() {
		req.SpecificallyVersionedParams(options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	}
	return req
}

// object starts a request for one object, or for a subresource of it.
func (r resource) object(method string, key ObjectKey, subresource string, options runtime.Object) *rest.Request {
	req := r.collection(method, key.Namespace, options).Name(key.Name)
	if subresource != "" {
		req.SubResource(subresource)
	}
	return req
}

func (r resource) namespaced() bool {
	return r.mapping.Scope.Name() == meta.RESTScopeNameNamespace
}
