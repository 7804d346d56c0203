package builder_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/go-logr/logr/funcr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/metrics/server"
)

// tapped is a running manager that knows Widgets, behind a tap, and someone else's client.
type tapped struct {
	*site
	tap   *faultproxy.Tap
	other client.Client
}

var installWidgets sync.Once

func newTapped(t *testing.T, opts cache.Options) *tapped {
	installWidgets.Do(func() { testenv.InstallCRD(t, testapi.CRD()) })
	config := testenv.Config(t)
	s := &tapped{site: &site{t: t, namespace: testenv.Namespace(t)}, tap: faultproxy.New(config)}
	var err error
	s.other, err = client.New(testenv.Config(t), client.Options{Scheme: testapi.Scheme(), FieldOwner: "other"})
	s.must(err)
	opts.DefaultNamespaces = map[string]cache.Config{s.namespace: {}}
	s.Manager, err = manager.New(config, manager.Options{
		Scheme:  testapi.Scheme(),
		Logger:  funcr.New(func(_, line string) { s.note(line) }, funcr.Options{}),
		Metrics: server.Options{BindAddress: "0"},
		Cache:   opts,
	})
	s.must(err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := s.Start(t.Context()); err != nil {
			t.Error(err)
		}
	})
	<-s.Elected()
	return s
}

// rawWidget returns a Widget in a form that holds any size.
func (s *tapped) rawWidget(name string) *unstructured.Unstructured {
	w := &unstructured.Unstructured{}
	w.SetGroupVersionKind(testapi.WidgetKind)
	w.SetNamespace(s.namespace)
	w.SetName(name)
	return w
}

// put creates or changes a Widget. One whose size is "plenty" doesn't decode.
func (s *tapped) put(name, color, size string, owners ...metav1.OwnerReference) {
	s.t.Helper()
	w := s.rawWidget(name)
	w.SetOwnerReferences(owners)
	w.Object["spec"] = map[string]any{"color": color, "size": size}
	s.must(s.other.Apply(s.t.Context(), client.ApplyConfigurationFromUnstructured(w)))
}

func mergePatch(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

// relist drops what the watches have kept back, and makes the cache list again.
func relist(in *faultproxy.Tap) {
	in.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if faultproxy.IsWatch(req) && !req.URL.Query().Has("sendInitialEvents") {
			return faultproxy.Refuse(req, apierrors.NewResourceExpired("too old").ErrStatus)
		}
		return server.RoundTrip(req)
	})
	in.Cut()
}
