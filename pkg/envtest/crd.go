package envtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/localcluster/manifest"
	"github.com/vane/vane/pkg/conversion"
)

var crdKind = installable{apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")}

// CRDInstallOptions say which CRDs to install, and how.
type CRDInstallOptions struct {
	// Scheme tells which kinds convert through a hub; their CRDs are pointed at
	// the local conversion webhook. The default is client-go's scheme.
	Scheme *runtime.Scheme
	// Paths are YAML or JSON files, or directories of them. Objects of other
	// kinds are passed over. Of two CRDs with one name, the later counts.
	Paths []string
	// CRDs are installed along with those from Paths.
	CRDs []*apiextensionsv1.CustomResourceDefinition
	// ErrorIfPathMissing makes a path that does not exist an error.
	ErrorIfPathMissing bool
	// MaxTime limits the wait for the CRDs to be served, but lets a check finish that
	// has begun. The default is one minute.
	MaxTime time.Duration
	// PollInterval is the pause between checks. The default is 100 ms.
	PollInterval time.Duration
	// CleanUpAfterUse makes Environment.Stop uninstall the CRDs.
	CleanUpAfterUse bool
	// WebhookOptions say where the conversion webhook is served. An Environment
	// supplies its own. Without LocalServingCAData, conversion is left as declared.
	WebhookOptions WebhookInstallOptions
}

// InstallCRDs creates or replaces the CRDs, waits until they are served, and
// returns them as the server stored them.
func InstallCRDs(config *rest.Config, options CRDInstallOptions) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	crds, err := options.load()
	if err != nil {
		return nil, err
	}
	return crds.objects, crds.install(config, options)
}

// ReadCRDFiles adds the CRDs in options.Paths to options.CRDs.
func ReadCRDFiles(options *CRDInstallOptions) error {
	crds, err := options.load()
	if err == nil {
		options.CRDs = crds.objects
	}
	return err
}

// CreateCRDs creates or replaces the CRDs, and does not wait.
func CreateCRDs(config *rest.Config, crds []*apiextensionsv1.CustomResourceDefinition) error {
	set, err := CRDInstallOptions{CRDs: crds}.load()
	if err != nil {
		return err
	}
	return store(config, crdKind, set.objects, nil)
}

// UninstallCRDs deletes those of the CRDs that exist, and does not wait.
func UninstallCRDs(config *rest.Config, options CRDInstallOptions) error {
	crds, err := options.load()
	if err != nil {
		return err
	}
	client, err := crdKind.client(config)
	if err != nil {
		return err
	}
	for _, crd := range crds.objects {
		if err := client.Delete(context.Background(), crd.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("uninstall CustomResourceDefinition %q: %w", crd.Name, err)
		}
	}
	return nil
}

// WaitForCRDs waits until discovery lists every served version of the CRDs.
// Of the options, only MaxTime and PollInterval apply.
func WaitForCRDs(config *rest.Config, crds []*apiextensionsv1.CustomResourceDefinition, options CRDInstallOptions) error {
	var pending []schema.GroupVersionResource
	for _, crd := range crds {
		for _, version := range crd.Spec.Versions {
			if version.Served {
				pending = append(pending, schema.GroupVersionResource{Group: crd.Spec.Group, Version: version.Name, Resource: crd.Spec.Names.Plural})
			}
		}
	}
	if len(pending) == 0 {
		return nil
	}
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	if err := poll(options.MaxTime, options.PollInterval, func(ctx context.Context) error {
		return checkDiscovery(ctx, client, pending)
	}); err != nil {
		return fmt.Errorf("wait for CRDs: %w", err)
	}
	return nil
}

// checkDiscovery looks in both the aggregated document and that of each group
// version. The server updates them apart, and clients read either.
func checkDiscovery(ctx context.Context, client *discovery.DiscoveryClient, resources []schema.GroupVersionResource) error {
	_, aggregated, _, err := client.GroupsAndMaybeResourcesWithContext(ctx)
	if err != nil {
		return err
	}
	for _, resource := range resources {
		lists := func(list *metav1.APIResourceList) bool {
			return list != nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource })
		}
		single, err := client.ServerResourcesForGroupVersionWithContext(ctx, resource.GroupVersion().String())
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if !lists(single) || (aggregated != nil && !lists(aggregated[resource.GroupVersion()])) {
			return fmt.Errorf("%s is not served at version %s; its status.conditions may say why", resource.GroupResource(), resource.Version)
		}
	}
	return nil
}

// crdSet is the CRDs to install, each name once.
type crdSet struct {
	objects []*apiextensionsv1.CustomResourceDefinition
	origins origins
}

// load returns copies of the given CRDs, followed by those from files.
func (o CRDInstallOptions) load() (*crdSet, error) {
	crds := &crdSet{origins: origins{}}
	for _, crd := range o.CRDs {
		if crd == nil {
			return nil, errors.New("the list of CRDs holds a nil")
		}
		crds.objects = put(crds.objects, crd.DeepCopy())
	}
	documents, err := loadDocuments(o.Paths, o.ErrorIfPathMissing)
	if err == nil {
		err = putDocuments(&crds.objects, crdKind, slices.DeleteFunc(documents, manifest.Document.IsKustomizeFile), crds.origins)
	}
	if err != nil {
		return nil, fmt.Errorf("read CRDs: %w", err)
	}
	return crds, nil
}

func (s *crdSet) install(config *rest.Config, options CRDInstallOptions) error {
	for _, crd := range s.objects {
		redirectConversion(crd, options)
	}
	if err := store(config, crdKind, s.objects, s.origins); err != nil {
		return err
	}
	return WaitForCRDs(config, s.objects, options)
}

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
