package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/examples/internal/localhooks"
	websitev1 "github.com/vane/vane/examples/website/api/v1"
	"github.com/vane/vane/examples/website/chart"
	"github.com/vane/vane/examples/website/controller"
	"github.com/vane/vane/examples/website/webhook"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/envtest"
)

func (t *tour) connect(ctx context.Context, kubeconfig string) (err error) {
	if t.local = kubeconfig == ""; t.local {
		t.heading("Start a local Kubernetes. Its control plane is real, but no container runs.")
		t.config, err = t.startCluster(ctx)
	} else {
		t.heading("Connect to the cluster in " + kubeconfig + ".")
		t.config, err = loadKubeconfig(kubeconfig)
	}
	if err != nil {
		return err
	}
	t.config.QPS = -1 // the server limits us, if it must
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme), websitev1.AddToScheme(scheme)); err != nil {
		return err
	}
	t.client, err = client.New(t.config, client.Options{Scheme: scheme})
	return err
}

func (t *tour) startCluster(ctx context.Context) (*rest.Config, error) {
	env := &envtest.Environment{BuiltInControllers: true, UseExistingCluster: new(false)}
	started := make(chan error, 1)
	go func() {
		_, err := env.Start()
		started <- err
	}()
	select {
	case <-ctx.Done(): // Start cannot be cancelled, but its processes end with ours
		return nil, context.Cause(ctx)
	case err := <-started:
		if err != nil {
			return nil, err
		}
	}
	t.undo = append(t.undo, func(context.Context) error { return env.Stop() })
	t.webhookPort = env.WebhookInstallOptions.LocalServingPort // a free one
	return env.Config, nil
}

// loadKubeconfig reads that one file, and falls back to no other.
func loadKubeconfig(path string) (*rest.Config, error) {
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
	}
	cfg, err := clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("%s has no current context with a cluster", path)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return cfg, nil
}

func (t *tour) installCRD(ctx context.Context) error {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(chart.CRD, &crd); err != nil {
		return err
	}
	switch err := t.client.Create(ctx, &crd); {
	case err == nil:
		t.removeLater(&crd)
	case !apierrors.IsAlreadyExists(err): // one that was there stays
		return fmt.Errorf("installing the CRD: %w", err)
	}
	if err := await(ctx, "the CRD to be served", func(ctx context.Context) error {
		return t.client.List(ctx, &websitev1.WebsiteList{}, client.Limit(1))
	}); err != nil {
		return err
	}
	t.say("%s serves %s", t.config.Host, crd.Name)
	return nil
}

func (t *tour) createNamespace(ctx context.Context) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "vane-tour-"}}
	if err := t.client.Create(ctx, namespace); err != nil {
		return fmt.Errorf("creating a namespace: %w", err)
	}
	t.namespace = namespace.Name
	t.removeLater(namespace)
	return nil
}

// startOperator runs the operator for our namespace. It outlives an interrupt,
// because the clean-up needs it to remove the site's finalizer.
func (t *tour) startOperator(ctx context.Context) error {
	options := ctrl.Options{Scheme: t.client.Scheme(), InspectBindAddress: t.inspector}
	options.Cache.DefaultNamespaces = map[string]cache.Config{t.namespace: {}}
	options.Metrics.BindAddress = "0"
	options.WebhookServer = webhook.NewServer(localhooks.Host, t.webhookPort, chart.Namespace) // runs only if it gets webhooks
	mgr, err := ctrl.NewManager(t.config, options)
	if err != nil {
		return err
	}
	if err := controller.Setup(mgr); err != nil {
		return err
	}
	if t.inspector != "" {
		if err := addStamper(mgr); err != nil {
			return err
		}
	}
	if t.local {
		if err := errors.Join(localhooks.Install(ctx, t.client, t.webhookPort), webhook.Setup(mgr)); err != nil {
			return err
		}
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan error, 1)
	go func() {
		done <- mgr.Start(running)
		t.abort() // no step can finish without the operator; the clean-up reports why it ended
	}()
	t.undo = append(t.undo, func(context.Context) error {
		stop()
		return <-done
	})
	t.say("the Website operator is watching namespace %s", t.namespace)
	return nil
}
