package client_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/log"
)

func TestBadInputIsNamed(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	_, err := client.New(nil, client.Options{})
	mentions(t, err, "must provide non-nil rest.Config to client.New")
	c, err := client.New(testenv.Config(t), client.Options{})
	must(t, err)
	key := client.ObjectKey{Namespace: "default", Name: "a"}

	err = c.Get(ctx, key, &testapi.Widget{})
	fails(t, err, runtime.IsNotRegisteredError)
	mentions(t, err, "testapi.Widget")
	fails(t, c.Get(ctx, key, &unstructured.Unstructured{}), runtime.IsMissingKind)
	mentions(t, c.Get(ctx, key, nil), "nil")
	mentions(t, c.Get(ctx, key, (*corev1.Pod)(nil)), "nil")
	mentions(t, c.Get(ctx, key, (*unstructured.Unstructured)(nil)), "nil")
	mentions(t, c.Get(ctx, client.ObjectKey{Namespace: "default"}, &corev1.Pod{}), "name may not be empty")
	mentions(t, c.Delete(ctx, &corev1.Pod{ObjectMeta: named("default", "")}), "name may not be empty")
	mentions(t, c.Patch(ctx, &corev1.Pod{ObjectMeta: named("default", "a")}, nil), "patch is nil")
	mentions(t, c.Apply(ctx, client.ApplyConfigurationFromUnstructured(&unstructured.Unstructured{})), "apiVersion and kind")
}

func TestAKindThatTheServerNeverHadIsNotNotFound(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	kind := schema.GroupVersionKind{Group: ns + ".vane.dev", Version: "v1", Kind: "Widget"}
	get := func() error {
		return c.Get(t.Context(), client.ObjectKey{Namespace: ns, Name: "a"}, untyped(kind, "", ""))
	}
	unknown := func(err error) bool {
		_, unwrapped := err.(*meta.NoKindMatchError) //nolint:errorlint // Operators assert this type.
		return unwrapped && !apierrors.IsNotFound(err)
	}

	fails(t, get(), unknown)
	mentions(t, get(), kind.Group)

	testenv.InstallCRD(t, testapi.CRDInGroup(kind.Group))
	testenv.Eventually(t, "the kind is served", func() bool { return apierrors.IsNotFound(get()) })
}

func TestAnUndecodableObjectIsNamed(t *testing.T) {
	t.Parallel()
	c, ns := setUp(t)
	bad := untyped(testapi.WidgetKind, ns, "bad")
	bad.Object["spec"] = map[string]any{"size": "plenty"}
	must(t, c.Create(t.Context(), bad))
	mentions(t, c.Get(t.Context(), client.ObjectKeyFromObject(bad), &testapi.Widget{}), ns+"/widgets/bad")
}

var errCache = errors.New("the cache was asked")

type markingCache struct{}

func (markingCache) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return errCache
}

func (markingCache) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return errCache
}

func TestCacheOptionsDecideWhereAReadGoes(t *testing.T) {
	t.Parallel()
	forEachForm(t, func(t *testing.T, f form) {
		_, schemaless := f.object.(runtime.Unstructured)
		for name, test := range map[string]struct {
			options client.CacheOptions
			cached  bool
		}{
			"no reader":    {client.CacheOptions{Unstructured: true}, false},
			"default":      {client.CacheOptions{Reader: markingCache{}}, !schemaless},
			"unstructured": {client.CacheOptions{Reader: markingCache{}, Unstructured: true}, true},
			"disabled":     {client.CacheOptions{Reader: markingCache{}, Unstructured: true, DisableFor: []client.Object{&testapi.Widget{}}}, f.kind != testapi.WidgetKind},
		} {
			c := connect(t, testenv.Config(t), client.Options{Cache: &test.options})
			err := c.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "absent"}, f.new("", ""))
			equal(t, name+": Get is cached", errors.Is(err, errCache), test.cached)
			equal(t, name+": Get is live", apierrors.IsNotFound(err), !test.cached)
			equal(t, name+": List is cached", errors.Is(c.List(t.Context(), f.list), errCache), test.cached)
		}
	})
}

func TestWarningsGoToTheContextsLoggerOrElseTheClients(t *testing.T) {
	t.Parallel()
	var own, carried strings.Builder
	c := connect(t, testenv.Config(t), client.Options{Log: funcr.New(func(_, line string) { own.WriteString(line) }, funcr.Options{})})
	ns := testenv.Namespace(t)
	create := func(ctx context.Context, field string) {
		obj := untyped(configMapKind, ns, field)
		obj.Object[field] = true
		must(t, c.Create(ctx, obj))
	}
	create(t.Context(), "first")
	create(log.IntoContext(t.Context(), funcr.New(func(_, line string) { carried.WriteString(line) }, funcr.Options{})), "second")
	equal(t, "the client's log", own.String(), `"level"=0 "msg"="unknown field \"first\""`)
	equal(t, "the context's log", carried.String(), `"level"=0 "msg"="unknown field \"second\""`)
}
