//go:build unix

package upgrade

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	ctrl "github.com/vane/vane"
	websitev1 "github.com/vane/vane/examples/website/api/v1"
	"github.com/vane/vane/examples/website/chart"
	"github.com/vane/vane/examples/website/controller"
	"github.com/vane/vane/internal/localcluster/process"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

func TestAWebsiteKeepsItsChildrenInAnUpgradeAndARollback(t *testing.T) {
	t.Parallel()
	var crd apiextensionsv1.CustomResourceDefinition
	must(t, yaml.Unmarshal(chart.CRD, &crd))
	testenv.InstallCRD(t, &crd)
	ctx, scheme := t.Context(), runtime.NewScheme()
	must(t, errors.Join(clientgoscheme.AddToScheme(scheme), websitev1.AddToScheme(scheme)))
	c, err := client.New(testenv.Config(t), client.Options{Scheme: scheme})
	must(t, err)
	name := metav1.ObjectMeta{Namespace: testenv.Namespace(t), Name: "blog"}
	site := &websitev1.Website{ObjectMeta: name, Spec: websitev1.WebsiteSpec{Content: name.Name}}
	must(t, errors.Join(c.Create(ctx, &corev1.ConfigMap{ObjectMeta: name}), c.Create(ctx, site)))
	key := client.ObjectKeyFromObject(site)

	// scale has the operator that runs apply the children. It returns what must stay the same:
	// a change of the template would replace the Pods.
	scale := func() []any {
		patch := client.MergeFrom(site.DeepCopy())
		site.Spec.Replicas++
		must(t, c.Patch(ctx, site, patch))
		var ready *metav1.Condition
		testenv.Eventually(t, "the operator's report", func() bool {
			must(t, c.Get(ctx, key, site))
			ready = meta.FindStatusCondition(site.Status.Conditions, websitev1.Ready)
			return ready != nil && ready.ObservedGeneration == site.Generation
		})
		var deployment appsv1.Deployment
		var service corev1.Service
		must(t, errors.Join(c.Get(ctx, key, &deployment), c.Get(ctx, key, &service)))
		if ready.Reason != "RollingOut" || *deployment.Spec.Replicas != site.Spec.Replicas {
			t.Fatalf("the site is %+v, and its Deployment has %d of %d replicas", ready, *deployment.Spec.Replicas, site.Spec.Replicas)
		}
		// A second manager would keep the fields that the operator stops setting.
		if len(deployment.ManagedFields) != 1 || len(service.ManagedFields) != 1 {
			t.Errorf("the children have the managers %v and %v", deployment.ManagedFields, service.ManagedFields)
		}
		deployment.Spec.Replicas = nil
		return []any{deployment.UID, deployment.OwnerReferences, deployment.Spec, service.UID, service.OwnerReferences, service.Spec}
	}

	stop := startOldWebsiteOperator(t)
	want := scale()
	stop()
	for _, step := range []struct {
		name  string
		start func() (stop func())
	}{
		{"upgrade", func() func() { return startWebsiteOperator(t, scheme) }},
		{"rollback", func() func() { return startOldWebsiteOperator(t) }},
	} {
		stop := step.start()
		if diff := cmp.Diff(want, scale()); diff != "" {
			t.Errorf("the %s has changed the children:\n%s", step.name, diff)
		}
		stop()
	}
}

func startOldWebsiteOperator(t *testing.T) (stop func()) {
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(kubeconfig, testenv.KubeConfig(t), 0o600))
	cmd := exec.Command(lastRelease(t, "website"), "--kubeconfig", kubeconfig)
	cmd.Stderr = t.Output()
	operator, err := process.Start(cmd)
	must(t, err)
	t.Cleanup(operator.Kill)
	return operator.Kill
}

func startWebsiteOperator(t *testing.T, scheme *runtime.Scheme) (stop func()) {
	options := ctrl.Options{Scheme: scheme, Cache: controller.CacheOptions()}
	options.Metrics.BindAddress = "0"
	options.Controller.SkipNameValidation = new(true) // for go test -count
	mgr, err := ctrl.NewManager(testenv.Config(t), options)
	must(t, err)
	must(t, controller.Setup(mgr))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- mgr.Start(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-done)
	})
	t.Cleanup(stop)
	return stop
}
