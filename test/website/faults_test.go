// Package website_test takes the Website example through every fault that faulttest knows.
package website_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	ctrl "github.com/vane/vane"
	websitev1 "github.com/vane/vane/examples/website/api/v1"
	"github.com/vane/vane/examples/website/controller"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/faulttest"
)

func TestFaults(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), websitev1.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	faulttest.Run(t, faulttest.Scenario{
		CRDPaths:       []string{"../../examples/website/chart/crds"},
		RBACPaths:      []string{"../../examples/website/chart/generated/role.yaml"},
		Options:        ctrl.Options{Scheme: scheme, Cache: controller.CacheOptions()},
		Setup:          controller.Setup,
		Invariant:      everyEntryHasItsSite,
		NoWritesAtRest: true,
		Steps: []faulttest.Step{
			{Name: "publish a site", Check: siteIsReady, Do: func(ctx context.Context, c faulttest.Cluster) error {
				return errors.Join(c.Create(ctx, pages("Hello")), c.Create(ctx, site()))
			}},
			{Name: "edit its pages", Check: siteIsReady, Do: func(ctx context.Context, c faulttest.Cluster) error {
				return c.Update(ctx, pages("Hello again"))
			}},
			{Name: "delete it", Do: func(ctx context.Context, c faulttest.Cluster) error {
				return c.Delete(ctx, site())
			}},
		},
	})
}

func site() *websitev1.Website {
	return &websitev1.Website{ObjectMeta: metav1.ObjectMeta{Name: "hello"}, Spec: websitev1.WebsiteSpec{Content: "pages"}}
}

func pages(text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "pages"}, Data: map[string]string{"index.html": text}}
}

func siteIsReady(ctx context.Context, c faulttest.Cluster) error {
	s := site()
	if err := c.Get(ctx, client.ObjectKeyFromObject(s), s); err != nil {
		return err
	}
	if !meta.IsStatusConditionTrue(s.Status.Conditions, websitev1.Ready) {
		return fmt.Errorf("the site is not ready: %v", s.Status.Conditions)
	}
	return nil
}

// everyEntryHasItsSite is what the finalizer is for.
func everyEntryHasItsSite(ctx context.Context, c faulttest.Cluster) error {
	var directory corev1.ConfigMap
	if err := c.Get(ctx, client.ObjectKey{Name: controller.Directory}, &directory); err != nil {
		return client.IgnoreNotFound(err)
	}
	for name := range directory.Data {
		if err := c.Get(ctx, client.ObjectKey{Name: name}, &websitev1.Website{}); apierrors.IsNotFound(err) {
			return fmt.Errorf("the directory lists %q, which is gone", name)
		} else if err != nil {
			return err
		}
	}
	return nil
}
