// Package localhooks lets a cluster on this machine call the Website operator's webhooks.
package localhooks

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/vane/vane/examples/website/chart"
	"github.com/vane/vane/pkg/client"
)

// Host is where the operator must listen.
const Host = "127.0.0.1"

// Install creates the operator's namespace and its webhook configurations, which call
// a port of Host in place of the Service. They have no CA bundle: the operator adds it.
func Install(ctx context.Context, c client.Client, port int) error {
	var mutating admissionv1.MutatingWebhookConfiguration
	var validating admissionv1.ValidatingWebhookConfiguration
	documents := yaml.NewYAMLToJSONDecoder(bytes.NewReader(bytes.TrimPrefix(chart.Webhooks, []byte("---\n"))))
	if err := errors.Join(documents.Decode(&mutating), documents.Decode(&validating)); err != nil {
		return fmt.Errorf("reading the webhook configurations: %w", err)
	}
	for _, call := range []*admissionv1.WebhookClientConfig{&mutating.Webhooks[0].ClientConfig, &validating.Webhooks[0].ClientConfig} {
		call.URL, call.Service = new(fmt.Sprintf("https://%s:%d%s", Host, port, *call.Service.Path)), nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: chart.Namespace}}
	for _, obj := range []client.Object{namespace, &mutating, &validating} {
		if err := c.Create(ctx, obj); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("installing the webhooks: %w", err)
		}
	}
	return nil
}
