package apiutil

import (
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/encoding/protokinds"
)

// AddToProtobufScheme makes clients and caches exchange the types that
// addToScheme registers as protobuf, as they do the built-in kinds. An aggregated
// API may support that; custom resources don't.
func AddToProtobufScheme(addToScheme func(*runtime.Scheme) error) error {
	return protokinds.Add(addToScheme)
}

// RESTClientForGVK returns a client-go REST client for gvk's group and version.
// For typed objects it keeps baseConfig's content type and serializer where they
// are set, and otherwise uses codecs, with protobuf where the kind allows it.
func RESTClientForGVK(
	gvk schema.GroupVersionKind,
	forceDisableProtoBuf bool,
	isUnstructured bool,
	baseConfig *rest.Config,
	codecs serializer.CodecFactory,
	httpClient *http.Client,
) (rest.Interface, error) {
	if err := checkConnection(baseConfig, httpClient); err != nil {
		return nil, err
	}
	config := rest.CopyConfig(baseConfig)
	if isUnstructured {
		config = dynamic.ConfigFor(config)
	}
	if config.NegotiatedSerializer == nil {
		config.NegotiatedSerializer = codecs.WithoutConversion()
	}
	if config.ContentType == "" && !forceDisableProtoBuf && protokinds.HasKind(gvk) {
		config.ContentType = runtime.ContentTypeProtobuf
	}
	if config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	config.GroupVersion = new(gvk.GroupVersion())
	config.APIPath = "/apis"
	if gvk.Group == "" {
		config.APIPath = "/api"
	}
	return rest.RESTClientForConfigAndClient(config, httpClient)
}

func checkConnection(config *rest.Config, httpClient *http.Client) error {
	if config == nil {
		return errors.New("the rest.Config is nil")
	}
	if httpClient == nil {
		return errors.New("the HTTP client is nil: make one with rest.HTTPClientFor")
	}
	return nil
}
