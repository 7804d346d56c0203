// Package listwatch makes the list and watch requests for one resource.
package listwatch

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/encoding/raw"
)

func accept(f raw.Form, watch bool) string {
	switch f {
	case raw.AsProtobuf:
		return runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	case raw.AsMetadata:
		as := ";g=meta.k8s.io;v=v1;as=PartialObjectMetadata"
		if !watch {
			as += "List"
		}
		return runtime.ContentTypeProtobuf + as + "," + runtime.ContentTypeJSON + as + "," + runtime.ContentTypeJSON
	default:
		return runtime.ContentTypeJSON
	}
}

// statusCodecs read refusals, which are all that client-go decodes here.
var statusCodecs = func() runtime.NegotiatedSerializer {
	statuses := runtime.NewScheme()
	metav1.AddToGroupVersion(statuses, metav1.Unversioned)
	return serializer.NewCodecFactory(statuses).WithoutConversion()
}()

// Server is a connection to an API server, shared by all its endpoints.
type Server struct{ client *rest.RESTClient }

// NewServer prepares requests to config's host through httpClient.
func NewServer(config *rest.Config, httpClient *http.Client) (*Server, error) {
	config = rest.CopyConfig(config)
	config.ContentConfig = rest.ContentConfig{GroupVersion: &metav1.Unversioned, NegotiatedSerializer: statusCodecs}
	// A limit on the whole response would cut every watch, and every long list.
	// Callers limit silence instead.
	unlimited := *httpClient
	unlimited.Timeout = 0

	client, err := rest.RESTClientForConfigAndClient(config, &unlimited)
	if err != nil {
		return nil, fmt.Errorf("preparing requests to %s: %w", config.Host, err)
	}
	return &Server{client}, nil
}

// Address returns the URL of the server.
func (s *Server) Address() string { return s.client.Get().AbsPath().URL().String() }

// Endpoint is the part of a resource that one watch covers.
type Endpoint struct {
	Server   *Server
	Resource schema.GroupVersionResource
	Form     raw.Form
	// Namespaced says that the resource's objects are in namespaces.
	Namespaced bool
	Namespace  string // empty for all
	Labels     labels.Selector
	Fields     fields.Selector
	// Slots, unless nil, has the namespaces that it covers. A server may ignore them, so ask Covers of each object.
	Slots *slots.Set
}

// Covers reports whether an object that the server has sent is in the endpoint's slots.
func (e Endpoint) Covers(item *raw.Item) bool {
	return e.Slots == nil || e.Slots.Has(slots.OfNamespace(item.Meta.Namespace))
}

// List requests one page, and passes its items to each.
func (e Endpoint) List(ctx context.Context, opts metav1.ListOptions, each func(*raw.Item)) (metav1.ListMeta, error) {
	body, err := e.open(ctx, opts)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer body.Close()
	return raw.ReadList(body, each)
}

// Watch opens a watch, which the caller must close.
func (e Endpoint) Watch(ctx context.Context, opts metav1.ListOptions) (*raw.Watch, error) {
	opts.Watch = true
	body, err := e.open(ctx, opts)
	if err != nil {
		return nil, err
	}
	return raw.NewWatch(body), nil
}

// IsOneKey reports whether the endpoint covers at most one key of etcd.
func (e Endpoint) IsOneKey() bool { return e.name() != "" && (e.Namespace != "" || !e.Namespaced) }

// name returns the one name that the field selector allows, or "".
func (e Endpoint) name() (name string) {
	if e.Fields != nil {
		name, _ = e.Fields.RequiresExactMatch("metadata.name")
	}
	return name
}

// Head returns the server's current version.
func (e Endpoint) Head(ctx context.Context) (string, error) {
	return e.Version(ctx, metav1.ListOptions{Limit: 1})
}

// Version returns the version of a list with these options. It lists one key, which needn't
// exist: for any other selector, the server would search the whole resource.
func (e Endpoint) Version(ctx context.Context, opts metav1.ListOptions) (string, error) {
	// A Role with resourceNames allows only the endpoint's own name.
	e.Labels, e.Slots, e.Fields = nil, nil, fields.OneTermEqualSelector("metadata.name", cmp.Or(e.name(), "vane-version-check"))
	if e.Namespaced {
		e.Namespace = cmp.Or(e.Namespace, metav1.NamespaceDefault)
	}
	meta, err := e.List(ctx, opts, func(*raw.Item) {})
	return meta.ResourceVersion, err
}

// Get returns one of the endpoint's objects, with no Data if it has none of that name. It lists
// that name, which is all that the account is known to be allowed, and follows Retry-After.
func (e Endpoint) Get(ctx context.Context, key types.NamespacedName) (object raw.Object, err error) {
	byName := fields.OneTermEqualSelector("metadata.name", key.Name)
	if e.Fields != nil && !e.Fields.Empty() {
		byName = fields.AndSelectors(e.Fields, byName)
	}
	e.Namespace, e.Fields = key.Namespace, byName
	body, err := e.request(metav1.ListOptions{}).Stream(ctx)
	if err != nil {
		return object, err
	}
	defer body.Close()
	_, err = raw.ReadList(body, func(item *raw.Item) {
		if string(item.Meta.Name) == key.Name {
			object = raw.Object{Encoding: item.Object.Encoding, Data: bytes.Clone(item.Object.Data)}
		}
	})
	return object, err
}

func (e Endpoint) request(opts metav1.ListOptions) *rest.Request {
	if e.Labels != nil {
		opts.LabelSelector = e.Labels.String()
	}
	if e.Fields != nil {
		opts.FieldSelector = e.Fields.String()
	}
	switch {
	case e.Slots == nil:
	case e.Slots.Empty():
		// Every server understands this, and still tells whether the kind exists and may be read.
		opts.FieldSelector = strings.TrimPrefix(opts.FieldSelector+",metadata.namespace=vane-no-slots", ",")
	case e.Namespace == "":
		opts.ShardSelector = e.Slots.Selector()
	}
	root := "/apis"
	if e.Resource.Group == "" {
		root = "/api"
	}
	return e.Server.client.Get().
		AbsPath(root, e.Resource.Group, e.Resource.Version).
		NamespaceIfScoped(e.Namespace, e.Namespace != "").
		Resource(e.Resource.Resource).
		SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion).
		SetHeader("Accept", accept(e.Form, opts.Watch))
}

func (e Endpoint) open(ctx context.Context, opts metav1.ListOptions) (io.ReadCloser, error) {
	request := e.request(opts)
	// Callers pace their own attempts. But one would lose the pages that it has, so a
	// later page follows Retry-After here.
	if opts.Continue == "" {
		request.MaxRetries(0)
	}
	// Nor does QPS count the look at a version or a size that comes with a list or a watch.
	if opts.Watch || opts.Limit == 1 || opts.ResourceVersionMatch != "" {
		request.Throttle(nil)
	}
	// There may be thousands of these, and gzip would keep its window for each, here and in the server.
	if opts.Watch && e.IsOneKey() {
		request.SetHeader("Accept-Encoding", "identity")
	}
	if log := klog.FromContext(ctx); log.GetSink() != nil {
		ctx = klog.NewContext(ctx, log.WithSink(untilEnded{log.GetSink(), ctx.Err}))
	}
	return request.Stream(ctx)
}

// untilEnded drops the errors of a request that its caller has ended. client-go logs one if
// that happens while it reads a refusal.
type untilEnded struct {
	logr.LogSink
	ended func() error
}

func (s untilEnded) Error(err error, message string, values ...any) {
	if s.ended() == nil {
		s.LogSink.Error(err, message, values...)
	}
}
