package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	websitev1 "github.com/vane/vane/examples/website/api/v1"
	"github.com/vane/vane/examples/website/chart"
	"github.com/vane/vane/examples/website/controller"
	"github.com/vane/vane/examples/website/webhook"
	"github.com/vane/vane/pkg/client"
)

func (t *tour) tryWebhooks(ctx context.Context) error {
	t.heading("1. Try the webhooks. The operator makes their certificates itself.")
	if !t.local {
		t.say("skipped: with --kubeconfig, the cluster can't call back to this machine")
		return nil
	}

	// The API server takes a moment to learn of each webhook and its CA.
	vague := &websitev1.Website{ObjectMeta: t.named(siteName)}
	if err := await(ctx, "the defaulting webhook", func(ctx context.Context) error {
		return t.client.Create(ctx, vague, client.DryRunAll)
	}); err != nil {
		return err
	}
	var secret corev1.Secret
	if err := t.client.Get(ctx, client.ObjectKey{Namespace: chart.Namespace, Name: webhook.Secret}, &secret); err != nil {
		return fmt.Errorf("reading the certificates: %w", err)
	}
	t.say("Secret %s holds a new CA, which the API server trusts", client.ObjectKeyFromObject(&secret))
	t.say("a site without spec.content gets %q", vague.Spec.Content)

	var refusal error
	if err := await(ctx, "the validating webhook", func(ctx context.Context) error {
		bad := &websitev1.Website{ObjectMeta: t.named(siteName), Spec: websitev1.WebsiteSpec{Content: controller.Directory}}
		if refusal = t.client.Create(ctx, bad, client.DryRunAll); apierrors.IsInvalid(refusal) {
			return nil
		}
		return errors.Join(errors.New("a bad site was not refused as invalid"), refusal)
	}); err != nil {
		return err
	}
	t.say("a bad site is refused: %v", refusal)
	return nil
}
