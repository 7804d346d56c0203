// Package webhook completes and checks Websites before the API server stores them.
package webhook

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	ctrl "github.com/vane/vane"
	websitev1 "github.com/vane/vane/examples/website/api/v1"
	"github.com/vane/vane/examples/website/controller"
	"github.com/vane/vane/pkg/webhook"
	"github.com/vane/vane/pkg/webhook/admission"
)

// +kubebuilder:webhookconfiguration:mutating=true,name=website-operator
// +kubebuilder:webhookconfiguration:mutating=false,name=website-operator
// +kubebuilder:webhook:name=default.websites.examples.vane.dev,mutating=true,path=/mutate-examples-vane-dev-v1-website,groups=examples.vane.dev,versions=v1,resources=websites,verbs=create;update,failurePolicy=fail,sideEffects=None,admissionReviewVersions=v1,serviceName=website-operator,serviceNamespace=website-system
// +kubebuilder:webhook:name=validate.websites.examples.vane.dev,mutating=false,path=/validate-examples-vane-dev-v1-website,groups=examples.vane.dev,versions=v1,resources=websites,verbs=create;update,failurePolicy=fail,sideEffects=None,admissionReviewVersions=v1,serviceName=website-operator,serviceNamespace=website-system

// Self-managed certificates need these:
//
// +kubebuilder:rbac:groups="",namespace=website-system,resources=secrets,verbs=create
// +kubebuilder:rbac:groups="",namespace=website-system,resources=secrets,resourceNames=website-certs,verbs=get;watch;update
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations;validatingwebhookconfigurations,resourceNames=website-operator,verbs=get;watch;patch

// Secret names the Secret in which the replicas keep their CA and certificate.
const Secret = "website-certs"

// NewServer returns a server that makes and renews its own certificates, keeps them in
// namespace, and tells the API server to trust them.
func NewServer(host string, port int, namespace string) webhook.Server {
	return webhook.NewServer(webhook.Options{Host: host, Port: port, SelfManaged: &webhook.SelfManaged{
		Secret:                          types.NamespacedName{Namespace: namespace, Name: Secret},
		MutatingWebhookConfigurations:   []string{"website-operator"},
		ValidatingWebhookConfigurations: []string{"website-operator"},
	}})
}

// Setup adds both webhooks to mgr's server.
func Setup(mgr ctrl.Manager) error {
	return errors.Join(
		ctrl.NewWebhookManagedBy(mgr, &websitev1.Website{}).WithDefaulter(hooks{}).WithValidator(hooks{}).Complete(),
		mgr.AddReadyzCheck("webhooks", mgr.GetWebhookServer().StartedChecker()),
	)
}

type hooks struct{}

// Default names the content after the site, which a default in the CRD can't do.
func (hooks) Default(_ context.Context, site *websitev1.Website) error {
	// A generated name is not known yet.
	if site.Spec.Content == "" && site.Name != "" {
		site.Spec.Content = site.Name + "-pages"
	}
	return nil
}

// ValidateCreate refuses content that the site could never serve.
func (hooks) ValidateCreate(_ context.Context, site *websitev1.Website) (admission.Warnings, error) {
	problems := validation.IsDNS1123Subdomain(site.Spec.Content)
	if site.Spec.Content == controller.Directory {
		problems = append(problems, "this ConfigMap is the operator's own")
	}
	if len(problems) == 0 {
		return nil, nil
	}
	return nil, apierrors.NewInvalid(websitev1.GroupVersion.WithKind("Website").GroupKind(), site.Name, field.ErrorList{
		field.Invalid(field.NewPath("spec", "content"), site.Spec.Content, strings.Join(problems, "; ")),
	})
}

// ValidateUpdate judges only new content, so that a site which is older than the
// webhook can still lose its finalizer.
func (h hooks) ValidateUpdate(ctx context.Context, old, site *websitev1.Website) (admission.Warnings, error) {
	if site.Spec.Content == old.Spec.Content {
		return nil, nil
	}
	return h.ValidateCreate(ctx, site)
}

// ValidateDelete lets any site go.
func (hooks) ValidateDelete(context.Context, *websitev1.Website) (admission.Warnings, error) {
	return nil, nil
}
