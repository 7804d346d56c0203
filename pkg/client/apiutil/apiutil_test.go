package apiutil_test

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/encoding/protokinds"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client/apiutil"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// spy notes the paths that reach the real server, and makes one of them unavailable.
type spy struct {
	next http.RoundTripper
	down string

	mu    sync.Mutex
	paths []string
}

func (s *spy) RoundTrip(req *http.Request) (*http.Response, error) {
	s.mu.Lock()
	s.paths = append(s.paths, req.URL.Path)
	s.mu.Unlock()
	if req.URL.Path == s.down {
		return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: io.NopCloser(strings.NewReader("down"))}, nil
	}
	return s.next.RoundTrip(req)
}

func newMapper(t *testing.T) (meta.RESTMapper, *spy) {
	t.Helper()
	transport, err := rest.TransportFor(testenv.Config(t))
	if err != nil {
		t.Fatal(err)
	}
	s := &spy{next: transport}
	mapper, err := apiutil.NewDynamicRESTMapper(testenv.Config(t), &http.Client{Transport: s})
	if err != nil {
		t.Fatal(err)
	}
	return mapper, s
}

var autoscaler = schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}

func TestTheMapperAsksOnceAndOnlyForWhatItNeeds(t *testing.T) {
	mapper, spy := newMapper(t)
	for range 3 {
		for kind, want := range map[string]bool{"Pod": true, "Node": false} {
			if got, err := apiutil.IsGVKNamespaced(corev1.SchemeGroupVersion.WithKind(kind), mapper); got != want || err != nil {
				t.Errorf("%s is namespaced: got %v, %v", kind, got, err)
			}
		}
	}
	if want := []string{"/api/v1"}; !slices.Equal(spy.paths, want) {
		t.Errorf("requests: got %v, want %v", spy.paths, want)
	}
}

func TestEarlierLookUpsDoNotHideOtherVersions(t *testing.T) {
	mapper, _ := newMapper(t)
	for _, test := range []struct {
		asked []string
		want  string
	}{{[]string{"v1"}, "v1"}, {[]string{"v9", "v2", "v1"}, "v2"}, {nil, "v2"}, {[]string{""}, "v2"}} {
		if got, err := mapper.RESTMapping(autoscaler, test.asked...); err != nil || got.GroupVersionKind.Version != test.want {
			t.Errorf("versions %q: got %v, %v; want %s", test.asked, got, err, test.want)
		}
	}
	if all, err := mapper.RESTMappings(autoscaler); len(all) != 2 {
		t.Errorf("got %v, %v; want two versions", all, err)
	}
}

func TestPartialResourceNamesResolveConcurrently(t *testing.T) {
	mapper, _ := newMapper(t)
	var wg sync.WaitGroup
	defer wg.Wait()
	for r, want := range map[schema.GroupVersionResource]string{
		{Resource: "pods"}:                                     "/v1, Kind=Pod",
		{Resource: "deployment"}:                               "apps/v1, Kind=Deployment",
		{Group: "batch", Resource: "jobs"}:                     "batch/v1, Kind=Job",
		{Group: "apps", Version: "v1", Resource: "daemonsets"}: "apps/v1, Kind=DaemonSet",
	} {
		wg.Go(func() {
			if got, err := mapper.KindFor(r); got.String() != want {
				t.Errorf("%v: got %v, %v; want %s", r, got, err, want)
			}
		})
	}
	if got, err := mapper.ResourceSingularizer("ingresses"); got != "ingress" {
		t.Errorf("got %q, %v; want ingress", got, err)
	}
}

func TestAKindInstalledLaterIsFound(t *testing.T) {
	mapper, _ := newMapper(t)
	crd := testapi.CRDInGroup(testenv.Namespace(t) + ".vane.dev")
	kind := schema.GroupKind{Group: crd.Spec.Group, Kind: "Widget"}
	for _, version := range []string{"v1", ""} {
		if _, err := mapper.RESTMapping(kind, version); !meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
			t.Errorf("version %q: got %v, want no match", version, err)
		}
	}
	testenv.InstallCRD(t, crd)
	testenv.Eventually(t, "the kind is mapped", func() bool {
		mapping, err := mapper.RESTMapping(kind)
		return err == nil && mapping.Resource.Resource == "widgets"
	})
}

func TestAnAPIThatIsDownIsNotTakenForAbsentAndSparesOthers(t *testing.T) {
	mapper, spy := newMapper(t)
	spy.down = "/apis/autoscaling/v2"
	_, err := mapper.RESTMapping(autoscaler, "v2")
	var failed *apiutil.ErrResourceDiscoveryFailed
	if !errors.As(err, &failed) || meta.IsNoMatchError(err) || !apierrors.IsServiceUnavailable(err) {
		t.Errorf("got %v, want a discovery failure", err)
	}
	if got, err := mapper.RESTMapping(autoscaler); err != nil || got.GroupVersionKind.Version != "v1" {
		t.Errorf("got %v, %v; want the version that is up", got, err)
	}
	spy.down = ""
	if got, err := mapper.RESTMapping(autoscaler); err != nil || got.GroupVersionKind.Version != "v2" {
		t.Errorf("got %v, %v; want the preferred version again", got, err)
	}
}

func TestADiscoveryFailureTurnsNotFoundIntoNoMatch(t *testing.T) {
	var err error = &apiutil.ErrResourceDiscoveryFailed{testapi.GroupVersion: apierrors.NewNotFound(schema.GroupResource{}, "")}
	if !meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		t.Errorf("%v is not a plain no-match", err)
	}
}

func TestATypeWithSeveralKindsMustStateOne(t *testing.T) {
	scheme, second := testapi.Scheme(), testapi.GroupVersion.WithKind("Gadget")
	scheme.AddKnownTypeWithName(second, &testapi.Widget{})
	w := &testapi.Widget{}
	if _, err := apiutil.GVKForObject(w, scheme); err == nil || !strings.Contains(err.Error(), "Gadget") {
		t.Errorf("got %v, want an error that lists the kinds", err)
	}
	w.SetGroupVersionKind(second)
	if got, err := apiutil.GVKForObject(w, scheme); got != second {
		t.Errorf("got %v, %v; want %v", got, err, second)
	}
	if _, err := apiutil.GVKForObject(&metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{Kind: "Pod"}}, scheme); !runtime.IsMissingVersion(err) {
		t.Errorf("got %v, want a missing version", err)
	}
}

func TestARESTClientSpeaksTheFormatThatFits(t *testing.T) {
	config := testenv.Config(t)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		noProtobuf bool
		into       metav1.Object
		want       string
	}{
		{false, &corev1.Namespace{}, runtime.ContentTypeProtobuf},
		{true, &corev1.Namespace{}, runtime.ContentTypeJSON},
		{false, &unstructured.Unstructured{}, runtime.ContentTypeJSON},
	} {
		_, schemaless := test.into.(runtime.Unstructured)
		c, err := apiutil.RESTClientForGVK(corev1.SchemeGroupVersion.WithKind("Namespace"), test.noProtobuf, schemaless, config, clientgoscheme.Codecs, httpClient)
		if err != nil {
			t.Fatal(err)
		}
		var got string
		name := testenv.Namespace(t)
		err = c.Get().Resource("namespaces").Name(name).Do(t.Context()).ContentType(&got).Into(test.into.(runtime.Object))
		if err != nil || got != test.want || test.into.GetName() != name {
			t.Errorf("%T: got %q as %s, %v; want %q as %s", test.into, test.into.GetName(), got, err, name, test.want)
		}
	}
}

func TestAddToProtobufSchemeDeclaresAKind(t *testing.T) {
	kind := schema.GroupVersionKind{Group: "aggregated.vane.dev", Version: "v1", Kind: "Pod"}
	err := apiutil.AddToProtobufScheme(func(s *runtime.Scheme) error {
		s.AddKnownTypeWithName(kind, &corev1.Pod{})
		return nil
	})
	if err != nil || !protokinds.Has(kind, &corev1.Pod{}) {
		t.Errorf("%s is not exchanged as protobuf: %v", kind, err)
	}
}
