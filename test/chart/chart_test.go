// Package chart installs the Website operator's chart with Helm, and runs the binary
// that its Dockerfile builds. It is a module of its own, so that Vane's tests need only Go.
package chart

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/examples/website/controller"
	"github.com/vane/vane/examples/website/webhook"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

const (
	chart = "../../examples/website/chart"
	sites = "shop" // the namespace of the Websites

	readers = "metricsReaders[0].namespace=" + sites + ",metricsReaders[0].name=" + scraper
)

// TestRelease follows one release from install to uninstall. Each step needs those before it.
func TestRelease(t *testing.T) {
	c := startCluster(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"installs two replicas that pass their probes", c.install},
		{"serves metrics only to those who may read them", c.guardMetrics},
		{"defaults and validates through the Service", c.admit},
		{"serves a site", c.serve},
		{"hands over when the leader's Pod goes", c.handOver},
		{"keeps the CA bundle in an upgrade", c.upgrade},
		{"repairs its certificates", c.repairCertificates},
		{"refuses a second release and unknown values", c.refuseMistakes},
		{"deletes the site", c.deleteSite},
		{"had every permission it needed and no other", c.checkPermissions},
		{"fails without a permission", c.revoke},
		{"uninstalls", c.uninstall},
	} {
		if !t.Run(step.name, step.run) {
			_, refused := c.requests(t)
			t.Fatalf("so far the operator was refused %q", sets.List(refused))
		}
	}
}

func (c *cluster) install(t *testing.T) {
	must(t, c.helm(t, "lint", "--strict", chart))
	must(t, c.helm(t, "install", release, chart, "--wait", "--set", readers))
	if c.syncPods(t); len(c.replicas) != 2 {
		t.Fatalf("%d replicas run", len(c.replicas))
	}
	for name, r := range c.replicas {
		if r.probe(r.container().LivenessProbe) == "" {
			t.Errorf("%s fails its liveness probe", name)
		}
		if checks := r.probe(r.container().ReadinessProbe); !strings.Contains(checks, "webhooks") {
			t.Errorf("%s is ready without regard to its webhooks:\n%s", name, checks)
		}
	}
}

func (c *cluster) admit(t *testing.T) {
	vague, bad := site(), site()
	vague.Name, bad.Name, bad.Spec.Content = "vague", "bad", controller.Directory
	testenv.Eventually(t, "the API server to call both webhooks", func() bool {
		return c.Create(t.Context(), vague, client.DryRunAll) == nil && apierrors.IsInvalid(c.Create(t.Context(), bad.DeepCopy(), client.DryRunAll))
	})
	if vague.Spec.Content != "vague-pages" {
		t.Errorf("the content is %q", vague.Spec.Content)
	}
}

func (c *cluster) serve(t *testing.T) {
	must(t, errors.Join(c.Create(t.Context(), pages("")), c.Create(t.Context(), site())))
	c.publish(t)
}

func (c *cluster) handOver(t *testing.T) {
	leader, holder := c.leader(t), c.holder(t)
	must(t, c.Delete(t.Context(), &leader.pod))
	if c.terminate(t, leader); c.holder(t) == holder {
		t.Error("the leader did not release its Lease")
	}
	c.admit(t)
	c.publish(t)
	c.syncPods(t)
}

func (c *cluster) upgrade(t *testing.T) {
	// The operator would put a wiped bundle back, but the generation would tell.
	generations := func() [2]int64 {
		var mutating admissionv1.MutatingWebhookConfiguration
		var validating admissionv1.ValidatingWebhookConfiguration
		c.get(t, &mutating)
		c.get(t, &validating)
		return [2]int64{mutating.Generation, validating.Generation}
	}
	before := generations()
	must(t, c.helm(t, "upgrade", release, chart, "--wait", "--set", readers, "--set", "extraArgs={--zap-log-level=debug}",
		"--set", "image.repository=example.com/website,image.tag=v2,imagePullSecrets[0].name=registry",
		"--set", "podAnnotations.team=web,nodeSelector.pool=system,tolerations[0].key=system,tolerations[0].operator=Exists"))
	if after := generations(); after != before {
		t.Errorf("the webhook configurations went from the generations %v to %v", before, after)
	}
	c.syncPods(t)
	for _, r := range c.replicas {
		pod := r.pod.Spec
		if !slices.Contains(r.container().Args, "--zap-log-level=debug") || r.container().Image != "example.com/website:v2" ||
			len(pod.ImagePullSecrets) != 1 || r.pod.Annotations["team"] != "web" || pod.NodeSelector["pool"] != "system" ||
			!slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool { return t.Key == "system" }) {
			t.Errorf("a value did not reach the Pod: %v", r.pod)
		}
	}
	c.admit(t)
	c.publish(t)
}

func (c *cluster) repairCertificates(t *testing.T) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: webhook.Secret}}
	must(t, c.Patch(t.Context(), secret, client.RawPatch(types.MergePatchType, []byte(`{"data":null}`))))
	testenv.Eventually(t, "the certificates to return", func() bool {
		must(t, c.Get(t.Context(), client.ObjectKeyFromObject(secret), secret))
		return len(secret.Data) > 0
	})
}

func (c *cluster) refuseMistakes(t *testing.T) {
	for want, args := range map[string][]string{
		"cannot be imported":         {"install", "second", chart, "--namespace", sites},
		"'replicaCount' not allowed": {"upgrade", release, chart, "--set", "replicaCount=3"},
	} {
		if err := c.helm(t, args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("helm %s: want a failure with %q, got %v", args, want, err)
		}
	}
}

func (c *cluster) deleteSite(t *testing.T) {
	must(t, c.Delete(t.Context(), site()))
	c.awaitRemoval(t, client.ObjectKeyFromObject(site()), site(), &appsv1.Deployment{}, &corev1.Service{})
}

// unseen are the permissions that are needed, though no request of this test names them.
var unseen = sets.New(
	"create deployments", "create services", // an apply is a patch that may create
	"update websites/finalizers",                                            // for blockOwnerDeletion
	"list configmaps", "list deployments", "list services", "list websites", // where a watch can't stream the list, and after a lost response
	"patch events", // for an event that repeats
)

func (c *cluster) checkPermissions(t *testing.T) {
	allowed, refused := c.requests(t)
	if len(refused) > 0 {
		t.Errorf("the roles lack %q", sets.List(refused))
	}
	if unused := c.granted(t).Difference(allowed).Difference(unseen); len(unused) > 0 {
		t.Errorf("the operator never used %q", sets.List(unused))
	}
}

// revoke shows that the replicas have no permissions but the chart's.
func (c *cluster) revoke(t *testing.T) {
	pod := c.leader(t).pod
	for _, r := range slices.Collect(maps.Values(c.replicas)) {
		c.terminate(t, r)
	}
	var role rbacv1.Role
	c.get(t, &role)
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.ResourceNames, webhook.Secret) })
	must(t, c.Update(t.Context(), &role))
	c.awaitDenial(t, "get", "secrets", webhook.Secret)

	r := c.run(t, pod)
	testenv.Eventually(t, "the replica to end", r.ended)
	if err := r.Wait(); err == nil || !strings.Contains(r.output(t), `cannot get resource "secrets"`) {
		t.Errorf("it ended with %v, and did not name the permission", err)
	}
	testenv.Eventually(t, "the audit log to show the refusal", func() bool {
		_, refused := c.requests(t)
		return refused.Has("get secrets")
	})
}

func (c *cluster) uninstall(t *testing.T) {
	must(t, c.helm(t, "uninstall", release, "--wait"))
	c.awaitRemoval(t, client.ObjectKey{Namespace: namespace, Name: operator}, &appsv1.Deployment{}, &rbacv1.ClusterRoleBinding{},
		&admissionv1.MutatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfiguration{})
	// The chart's notes say that these are left.
	c.get(t, &coordinationv1.Lease{})
	must(t, c.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: webhook.Secret}, &corev1.Secret{}))
}
