package envtest

import (
	"cmp"
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/vane/vane/pkg/conversion"
)

// redirectConversion points crd at the local conversion webhook if the test can
// serve one. If not, it drops the declared webhook, which belongs to a real
// deployment.
func redirectConversion(crd *apiextensionsv1.CustomResourceDefinition, options CRDInstallOptions) {
	local := options.WebhookOptions
	if len(local.LocalServingCAData) == 0 {
		return
	}
	declared := crd.Spec.Conversion
	wantsWebhook := len(crd.Spec.Versions) > 1
	var service *apiextensionsv1.ServiceReference
	if declared != nil {
		wantsWebhook = declared.Strategy == apiextensionsv1.WebhookConverter
		if declared.Webhook != nil && declared.Webhook.ClientConfig != nil {
			service = declared.Webhook.ClientConfig.Service
		}
	}

	kind := schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
	switch {
	case convertsThroughHub(cmp.Or(options.Scheme, scheme.Scheme), kind), local.IgnoreSchemeConvertible && wantsWebhook:
		path := "/convert"
		if service != nil && service.Path != nil {
			path = *service.Path
		}
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
			Strategy: apiextensionsv1.WebhookConverter,
			Webhook: &apiextensionsv1.WebhookConversion{
				ConversionReviewVersions: []string{"v1"},
				ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: local.url(path), CABundle: local.LocalServingCAData},
			},
		}
	case declared != nil && declared.Webhook != nil:
		crd.Spec.Conversion = nil
	}
}

func convertsThroughHub(types *runtime.Scheme, kind schema.GroupKind) bool {
	var hub, spoke bool
	for gvk, goType := range types.AllKnownTypes() {
		if gvk.GroupKind() == kind {
			pointer := reflect.PointerTo(goType)
			hub = hub || pointer.Implements(reflect.TypeFor[conversion.Hub]())
			spoke = spoke || pointer.Implements(reflect.TypeFor[conversion.Convertible]())
		}
	}
	return hub && spoke
}
