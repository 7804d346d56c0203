package client_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
)

func TestAMissingSubresourceIsNamedAndLoggedOnce(t *testing.T) {
	t.Parallel()
	for _, scope := range []apiextensionsv1.ResourceScope{apiextensionsv1.NamespaceScoped, apiextensionsv1.ClusterScoped} {
		ctx, ns := t.Context(), testenv.Namespace(t)
		kind := schema.GroupVersionKind{Group: ns + ".vane.dev", Version: "v1", Kind: "Widget"}
		crd := testapi.CRDInGroup(kind.Group)
		crd.Spec.Scope, crd.Spec.Versions[0].Subresources = scope, nil
		testenv.InstallCRD(t, crd)
		var logged []string
		c := connect(t, testenv.Config(t), client.Options{Log: funcr.New(func(_, line string) { logged = append(logged, line) }, funcr.Options{})})
		w := untyped(kind, ns, "w")
		must(t, c.Create(ctx, w))

		for _, name := range []string{"status", "scale"} {
			sub := c.SubResource(name)
			for _, err := range []error{
				sub.Update(ctx, w),
				sub.Patch(ctx, w, client.RawPatch(types.MergePatchType, []byte("{}"))),
				sub.Apply(ctx, client.ApplyConfigurationFromUnstructured(untyped(kind, ns, "w")), client.FieldOwner("test")),
				sub.Get(ctx, w, &autoscalingv1.Scale{}),
			} {
				fails(t, err, apierrors.IsNotFound)
				mentions(t, err, "has no "+name+" subresource: add subresources."+name)
			}
			equal(t, "warnings about "+name, strings.Count(strings.Join(logged, "\n"), "has no "+name+" subresource"), 1)
		}

		crd = testapi.CRDInGroup(kind.Group)
		crd.Spec.Scope = scope
		testenv.InstallCRD(t, crd)
		testenv.Eventually(t, "the new subresource to count", func() bool {
			return !strings.Contains(c.Status().Update(ctx, untyped(kind, ns, "absent")).Error(), "has no status")
		})
	}
}

func TestABuiltInKindsMissingSubresourceIsNamed(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	configMap := &corev1.ConfigMap{ObjectMeta: named(ns, "a")}
	must(t, c.Create(t.Context(), configMap))
	var logged string
	ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) { logged += line }, funcr.Options{}))
	err := c.Status().Update(ctx, configMap)
	equal(t, "warnings in the context's logger", strings.Count(logged, "has no status subresource"), 1)
	fails(t, err, apierrors.IsNotFound)
	mentions(t, err, "ConfigMap of v1 has no status subresource")
}

func TestMissingObjectsCostOneDiscoveryAtMost(t *testing.T) {
	t.Parallel()
	var discoveries atomic.Int32
	c := connect(t, observed(t, func(req *http.Request, _ *http.Response) error {
		if strings.HasSuffix(req.URL.Path, "/v1") {
			discoveries.Add(1)
		}
		return nil
	}), client.Options{})
	absent := named(testenv.Namespace(t), "absent")
	for obj, want := range map[client.Object]int32{&corev1.Pod{ObjectMeta: absent}: 0, &testapi.Widget{ObjectMeta: absent}: 1} {
		fails(t, c.Delete(t.Context(), obj), apierrors.IsNotFound) // and the mapper has its answer
		discoveries.Store(0)
		for range 3 {
			err := c.Status().Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte("{}")))
			fails(t, err, func(err error) bool { return strings.HasSuffix(err.Error(), `"absent" not found`) })
		}
		equal(t, "requests to discovery", discoveries.Load(), want)
	}
}
