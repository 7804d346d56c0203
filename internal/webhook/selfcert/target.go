package selfcert

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/vane/vane/internal/pki"
)

const fieldManager = "vane-webhook-certificates"

var (
	mutating   = admissionregistrationv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations")
	validating = admissionregistrationv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations")
	crds       = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
)

// target is an object that tells the API server how to call us.
type target struct {
	client   dynamic.ResourceInterface
	resource string
	name     string
}

func (t target) String() string { return t.resource + "/" + t.name }

// snapshot is a target as it was read: its client configurations by JSON pointer.
// There are none if it is absent, or a CRD that converts without a webhook.
type snapshot struct {
	target
	resourceVersion string
	configs         map[string]admissionregistrationv1.WebhookClientConfig
}

func (t target) read(ctx context.Context) (snapshot, error) {
	found := snapshot{target: t, configs: map[string]admissionregistrationv1.WebhookClientConfig{}}
	obj, err := t.client.Get(ctx, t.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return found, nil
	}
	if err != nil {
		return found, fmt.Errorf("reading %s: %w", t, err)
	}

	// A CRD's client configuration has the same fields as an admission webhook's.
	type hook struct {
		ClientConfig *admissionregistrationv1.WebhookClientConfig `json:"clientConfig"`
	}
	var fields struct {
		Webhooks []hook `json:"webhooks"`
		Spec     struct {
			Conversion struct {
				Webhook hook `json:"webhook"`
			} `json:"conversion"`
		} `json:"spec"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &fields); err != nil {
		return found, fmt.Errorf("reading %s: %w", t, err)
	}
	add := func(pointer string, h hook) {
		if h.ClientConfig != nil {
			found.configs[pointer+"/clientConfig"] = *h.ClientConfig
		}
	}
	add("/spec/conversion/webhook", fields.Spec.Conversion.Webhook)
	for i, h := range fields.Webhooks {
		add(fmt.Sprint("/webhooks/", i), h)
	}
	found.resourceVersion = obj.GetResourceVersion()
	return found, nil
}

// hosts returns the names that the API server will look for in our certificate.
func (s snapshot) hosts() []string {
	var hosts []string
	for _, config := range s.configs {
		if service := config.Service; service != nil {
			hosts = append(hosts, service.Name+"."+service.Namespace+".svc")
		} else if config.URL != nil {
			if u, err := url.Parse(*config.URL); err == nil {
				hosts = append(hosts, u.Hostname())
			}
		}
	}
	return hosts
}

// certificates returns those of all bundles.
func (s snapshot) certificates() []*x509.Certificate {
	var certs []*x509.Certificate
	for _, config := range s.configs {
		certs = append(certs, parseBundle(config.CABundle)...)
	}
	return certs
}

// trust reports whether every bundle has all of cas.
func (s snapshot) trust(cas []*x509.Certificate) bool {
	for _, config := range s.configs {
		if !containsAll(parseBundle(config.CABundle), cas) {
			return false
		}
	}
	return true
}

func containsAll(certs, wanted []*x509.Certificate) bool {
	return !slices.ContainsFunc(wanted, func(w *x509.Certificate) bool { return !slices.ContainsFunc(certs, w.Equal) })
}

// publish makes each bundle hold cas, and those of its other certificates that it is to
// keep. It fails with a conflict if the target has changed since it was read.
func (s snapshot) publish(ctx context.Context, cas []*x509.Certificate, keep func(*x509.Certificate) bool) error {
	operations := []jsonpatch.Operation{jsonpatch.NewOperation("replace", "/metadata/resourceVersion", s.resourceVersion)}
	for pointer, config := range s.configs {
		present, wanted := parseBundle(config.CABundle), slices.Clone(cas)
		for _, cert := range present {
			if keep(cert) && !slices.ContainsFunc(wanted, cert.Equal) {
				wanted = append(wanted, cert)
			}
		}
		if !containsAll(present, wanted) || !containsAll(wanted, present) {
			operations = append(operations, jsonpatch.NewOperation("add", pointer+"/caBundle", pki.EncodeCerts(wanted...)))
		}
	}
	if len(operations) == 1 {
		return nil
	}
	patch, err := json.Marshal(operations)
	if err == nil {
		_, err = s.client.Patch(ctx, s.name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return fmt.Errorf("writing the CA bundle into %s: %w", s.target, err)
	}
	return nil
}
