package webhook_test

import (
	"context"
	"fmt"
	"sync"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/webhook"
)

type greeter struct{}

func (greeter) Default(_ context.Context, cm *corev1.ConfigMap) error {
	metav1.SetMetaDataAnnotation(&cm.ObjectMeta, "greeting", "hello, "+cm.Name)
	return nil
}

// A webhook on a local cluster, with no certificate file and no CA bundle in sight.
func ExampleSelfManaged() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	config := testenv.EmptyCluster() // an operator uses ctrl.GetConfigOrDie
	port := testenv.FreePort()

	mgr, err := manager.New(config, manager.Options{
		Metrics: metricsserver.Options{BindAddress: "0"},
		WebhookServer: webhook.NewServer(webhook.Options{
			Host: "127.0.0.1",
			Port: port,
			SelfManaged: &webhook.SelfManaged{
				Secret:                        types.NamespacedName{Namespace: "kube-system", Name: "greeter-certs"},
				MutatingWebhookConfigurations: []string{"greeter"},
			},
		}),
	})
	check(err)
	check(builder.WebhookManagedBy(mgr, &corev1.ConfigMap{}).WithDefaulter(greeter{}).Complete())

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	running.Go(func() { check(mgr.Start(ctx)) })

	// In a deployment this is a manifest, and names a Service.
	check(mgr.GetClient().Create(ctx, &admissionregistrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "greeter"},
		Webhooks: []admissionregistrationv1.MutatingWebhook{{
			Name:                    "greeter.example.com",
			ClientConfig:            admissionregistrationv1.WebhookClientConfig{URL: new(fmt.Sprintf("https://127.0.0.1:%d/mutate--v1-configmap", port))},
			SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
		}},
	}))

	// The API server takes a moment to learn of the webhook and its CA.
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "world"}}
	check(wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		return mgr.GetClient().Create(ctx, cm, client.DryRunAll) == nil && cm.Annotations != nil, nil
	}))
	fmt.Println(cm.Annotations["greeting"])
	// Output: hello, world
}
