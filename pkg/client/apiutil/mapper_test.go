package apiutil_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client/apiutil"
)

// spy notes the paths that reach the real server, and makes one of them unavailable.
type spy struct {
	next   http.RoundTripper
	legacy bool // it hides that the server has aggregated discovery
	down   string
	status int // of the path that is down; 503 if zero

	mu    sync.Mutex
	paths []string
}

func (s *spy) RoundTrip(req *http.Request) (*http.Response, error) {
	s.mu.Lock()
	s.paths = append(s.paths, req.URL.Path)
	s.mu.Unlock()
	if req.URL.Path == s.down {
		return &http.Response{StatusCode: cmp.Or(s.status, http.StatusServiceUnavailable), Body: io.NopCloser(strings.NewReader("down"))}, nil
	}
	if s.legacy {
		req = req.Clone(req.Context())
		req.Header.Set("Accept", runtime.ContentTypeJSON)
	}
	resp, err := s.next.RoundTrip(req)
	if err == nil && strings.Contains(resp.Header.Get("Content-Type"), "APIGroupDiscoveryList") {
		err = s.markStale(resp)
	}
	return resp, err
}

// markStale says of the version that is down what the aggregated document would.
func (s *spy) markStale(resp *http.Response) error {
	var list apidiscoveryv2.APIGroupDiscoveryList
	if err := errors.Join(json.NewDecoder(resp.Body).Decode(&list), resp.Body.Close()); err != nil {
		return err
	}
	for _, group := range list.Items {
		for i, v := range group.Versions {
			if s.down == "/apis/"+group.Name+"/"+v.Version {
				group.Versions[i] = apidiscoveryv2.APIVersionDiscovery{Version: v.Version, Freshness: apidiscoveryv2.DiscoveryFreshnessStale}
			}
		}
	}
	body, err := json.Marshal(list)
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return err
}

// expect checks the requests since its last call, in any order. Those in ifLegacy are due only without aggregated discovery.
func (s *spy) expect(t *testing.T, always []string, ifLegacy ...string) {
	t.Helper()
	want := slices.Clone(always)
	if s.legacy {
		want = append(want, ifLegacy...)
	}
	slices.Sort(want)
	slices.Sort(s.paths)
	if !slices.Equal(s.paths, want) {
		t.Errorf("requests: got %v, want %v", s.paths, want)
	}
	s.paths = nil
}

// onBothServers runs test with a new mapper for a server that has aggregated discovery, and for one that lacks it.
func onBothServers(t *testing.T, test func(*testing.T, meta.RESTMapper, *spy)) {
	for name, legacy := range map[string]bool{"aggregated": false, "legacy": true} {
		t.Run(name, func(t *testing.T) {
			transport, err := rest.TransportFor(testenv.Config(t))
			testenv.Must(t, err)
			s := &spy{next: transport, legacy: legacy}
			mapper, err := apiutil.NewDynamicRESTMapper(testenv.Config(t), &http.Client{Transport: s})
			testenv.Must(t, err)
			apiutil.SetListLifetime(mapper, time.Hour)
			test(t, mapper, s)
		})
	}
}

func maps(t *testing.T, mapper meta.RESTMapper, kind schema.GroupKind, want string, versions ...string) {
	t.Helper()
	if got, err := mapper.RESTMapping(kind, versions...); err != nil || got.GroupVersionKind.Version != want {
		t.Errorf("%s in %q: got %v, %v; want %s", kind, versions, got, err, want)
	}
}

func misses(t *testing.T, mapper meta.RESTMapper, kind schema.GroupKind, versions ...string) {
	t.Helper()
	if _, err := mapper.RESTMapping(kind, versions...); !meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		t.Errorf("%s in %q: got %v, want no match", kind, versions, err)
	}
}

var (
	pod        = schema.GroupKind{Kind: "Pod"}
	deployment = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	autoscaler = schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}
	groupLists = []string{"/api", "/apis"}
)

// twoVersions returns a CRD that is served in v1 and v2, in a group of its own.
func twoVersions(t *testing.T) (*apiextensionsv1.CustomResourceDefinition, schema.GroupKind) {
	crd := testapi.CRDInGroup(testenv.Namespace(t) + ".vane.dev")
	second := crd.Spec.Versions[0]
	second.Name, second.Storage = "v2", false
	crd.Spec.Versions = append(crd.Spec.Versions, second)
	return crd, schema.GroupKind{Group: crd.Spec.Group, Kind: "Widget"}
}

func TestTheMapperAsksOnceAndOnlyForWhatItNeeds(t *testing.T) {
	onBothServers(t, func(t *testing.T, mapper meta.RESTMapper, spy *spy) {
		spy.expect(t, nil)
		for range 2 {
			for kind, want := range map[string]bool{"Pod": true, "Node": false} {
				if got, err := apiutil.IsGVKNamespaced(schema.GroupVersionKind{Version: "v1", Kind: kind}, mapper); got != want || err != nil {
					t.Errorf("%s is namespaced: got %v, %v", kind, got, err)
				}
			}
			maps(t, mapper, deployment, "v1", "v1")
			maps(t, mapper, autoscaler, "v2")
			maps(t, mapper, autoscaler, "v1", "v9", "v1")
		}
		spy.expect(t, groupLists, "/api/v1", "/apis/apps/v1", "/apis/autoscaling/v1", "/apis/autoscaling/v2")

		misses(t, mapper, deployment, "v9")
		spy.expect(t, []string{"/apis/apps/v9"})
		misses(t, mapper, schema.GroupKind{Group: "apps", Kind: "Absent"})
		spy.expect(t, []string{"/apis/apps/v1"})
		misses(t, mapper, schema.GroupKind{Group: "absent.vane.dev", Kind: "Widget"})
		spy.expect(t, groupLists)

		meta.MaybeResetRESTMapper(mapper)
		maps(t, mapper, pod, "v1", "v1")
		spy.expect(t, groupLists, "/api/v1")
	})
}

func TestConcurrentFirstLookUpsListTheGroupsOnce(t *testing.T) {
	onBothServers(t, func(t *testing.T, mapper meta.RESTMapper, spy *spy) {
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() { maps(t, mapper, deployment, "v1", "v1") })
		}
		wg.Wait()
		if spy.legacy { // Each may ask for its own version.
			spy.paths = slices.DeleteFunc(spy.paths, func(path string) bool { return path == "/apis/apps/v1" })
		}
		spy.expect(t, groupLists)
	})
}

func TestEarlierLookUpsDoNotHideOtherVersions(t *testing.T) {
	onBothServers(t, func(t *testing.T, mapper meta.RESTMapper, _ *spy) {
		maps(t, mapper, pod, "v1", "v1")
		crd, widget := twoVersions(t)
		testenv.InstallCRD(t, crd)
		for _, kind := range []schema.GroupKind{autoscaler, widget} {
			maps(t, mapper, kind, "v1", "v1")
			maps(t, mapper, kind, "v2")
			maps(t, mapper, kind, "v2", "")
			maps(t, mapper, kind, "v2", "v9", "v2", "v1")
			if all, err := mapper.RESTMappings(kind); len(all) != 2 {
				t.Errorf("got %v, %v; want two versions", all, err)
			}
		}
	})
}

func TestPartialResourceNamesResolveConcurrently(t *testing.T) {
	onBothServers(t, func(t *testing.T, mapper meta.RESTMapper, spy *spy) {
		resolve := func() {
			var wg sync.WaitGroup
			defer wg.Wait()
			for r, want := range map[schema.GroupVersionResource]string{
				{Resource: "pods"}:                                     "/v1, Kind=Pod",
				{Resource: "deployment"}:                               "apps/v1, Kind=Deployment",
				{Version: "v1", Resource: "jobs"}:                      "batch/v1, Kind=Job",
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
		resolve()
		spy.paths = nil
		resolve()
		spy.expect(t, nil)
		if _, err := mapper.KindFor(schema.GroupVersionResource{Resource: "absent"}); !meta.IsNoMatchError(err) {
			t.Errorf("got %v, want no match", err)
		}
		spy.expect(t, []string{"/api/v1"})
	})
}

func TestAKindInstalledLaterIsFound(t *testing.T) {
	onBothServers(t, func(t *testing.T, mapper meta.RESTMapper, _ *spy) {
		crd, widget := twoVersions(t)
		misses(t, mapper, widget, "v1")
		misses(t, mapper, widget)
		testenv.InstallCRD(t, crd)
		maps(t, mapper, widget, "v2")

		// Only a new list shows a group's new version, or tells where to look for a bare name.
		apiutil.SetListLifetime(mapper, 0)
		install := func(kind, plural, version string) {
			crd := testapi.CRDInGroup(widget.Group)
			crd.Name, crd.Spec.Names = plural+"."+widget.Group, apiextensionsv1.CustomResourceDefinitionNames{Plural: plural, Kind: kind}
			crd.Spec.Versions[0].Name = version
			testenv.InstallCRD(t, crd)
		}
		install("Gadget", "gadgets", "v1alpha1")
		maps(t, mapper, schema.GroupKind{Group: widget.Group, Kind: "Gadget"}, "v1alpha1")
		plural := strings.TrimSuffix(widget.Group, ".vane.dev")
		install("Novelty", plural, "v1alpha2")
		if got, err := mapper.KindFor(schema.GroupVersionResource{Resource: plural}); got.Kind != "Novelty" {
			t.Errorf("got %v, %v; want Novelty", got, err)
		}
	})
}

func TestMappersShareAGroupOnlyIfTheirServersAgreeOnIt(t *testing.T) {
	crd, widget := twoVersions(t)
	testenv.InstallCRD(t, crd)
	onBothServers(t, func(t *testing.T, both meta.RESTMapper, s *spy) {
		onlyV1, err := apiutil.NewDynamicRESTMapper(testenv.Config(t), &http.Client{
			Transport: &spy{next: s.next, legacy: s.legacy, down: "/apis/" + widget.Group + "/v2", status: http.StatusNotFound},
		})
		testenv.Must(t, err)
		maps(t, both, widget, "v2")
		maps(t, onlyV1, widget, "v1")
		misses(t, onlyV1, widget, "v2")
		maps(t, both, widget, "v2", "v2")

		maps(t, both, pod, "v1")
		maps(t, onlyV1, pod, "v1")
		if apiutil.MapperOf(both, pod.Group) != apiutil.MapperOf(onlyV1, pod.Group) {
			t.Error("each has its own mapper for the core group")
		}
	})
}

func TestAKindInItsVersionMapsAsInClientGoAndNeedsNoMapperForItsGroup(t *testing.T) {
	groups, err := restmapper.GetAPIGroupResources(discovery.NewDiscoveryClientForConfigOrDie(testenv.Config(t)))
	testenv.Must(t, err)
	plain := restmapper.NewDiscoveryRESTMapper(groups)
	onBothServers(t, func(t *testing.T, mapper meta.RESTMapper, _ *spy) {
		maps(t, mapper, deployment, "v1", "v1")
		if made := apiutil.MadeMappers(mapper); made > 0 {
			t.Errorf("the look-up made %d mappers", made)
		}
		for _, group := range groups {
			for version, resources := range group.VersionedResources {
				for _, r := range resources {
					for _, name := range []string{r.Kind, r.Kind + "List", strings.ToLower(r.Kind)} {
						kind := schema.GroupKind{Group: group.Group.Name, Kind: name}
						want, wantErr := plain.RESTMapping(kind, version)
						if got, err := mapper.RESTMapping(kind, version); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(err, wantErr) {
							t.Errorf("%s in %s: got %v, %v; want %v, %v", kind, version, got, err, want, wantErr)
						}
					}
				}
			}
		}
	})
}

func TestAMissBeforeTheInstallDoesNotHideAVersion(t *testing.T) {
	onBothServers(t, func(t *testing.T, mapper meta.RESTMapper, _ *spy) {
		crd, widget := twoVersions(t)
		maps(t, mapper, pod, "v1", "v1")
		misses(t, mapper, widget, "v2")
		testenv.InstallCRD(t, crd)
		maps(t, mapper, widget, "v1", "v1")
		maps(t, mapper, widget, "v2")
	})
}

func TestPollingForAnAbsentGroupDoesNotHideANewResource(t *testing.T) {
	onBothServers(t, func(t *testing.T, mapper meta.RESTMapper, _ *spy) {
		crd, widget := twoVersions(t)
		testenv.InstallCRD(t, crd)
		bare := schema.GroupVersionResource{Resource: strings.TrimSuffix(widget.Group, ".vane.dev")}
		if _, err := mapper.KindFor(bare); !meta.IsNoMatchError(err) {
			t.Fatalf("got %v, want no match", err)
		}
		sibling := testapi.CRDInGroup(widget.Group)
		sibling.Name, sibling.Spec.Names = bare.Resource+"."+widget.Group, apiextensionsv1.CustomResourceDefinitionNames{Plural: bare.Resource, Kind: "Novelty"}
		testenv.InstallCRD(t, sibling)

		apiutil.AgeList(mapper)
		misses(t, mapper, schema.GroupKind{Group: "absent.vane.dev", Kind: "Absent"})
		if got, err := mapper.KindFor(bare); got.Kind != "Novelty" {
			t.Errorf("got %v, %v; want Novelty", got, err)
		}
	})
}

func TestARemovedVersionGoesWhenItsGroupIsDiscoveredAgain(t *testing.T) {
	onBothServers(t, func(t *testing.T, mapper meta.RESTMapper, spy *spy) {
		crd, widget := twoVersions(t)
		testenv.InstallCRD(t, crd)
		maps(t, mapper, widget, "v2")
		relisting, err := apiutil.NewDynamicRESTMapper(testenv.Config(t), &http.Client{Transport: spy})
		testenv.Must(t, err)
		apiutil.SetListLifetime(relisting, 0)
		maps(t, relisting, widget, "v2")

		crd.Spec.Versions = crd.Spec.Versions[:1]
		testenv.InstallCRD(t, crd)
		server, err := discovery.NewDiscoveryClientForConfig(testenv.Config(t))
		testenv.Must(t, err)
		testenv.Eventually(t, "v2 to go from every document", func() bool {
			_, err := server.ServerResourcesForGroupVersion(widget.Group + "/v2")
			for _, server.UseLegacyDiscovery = range []bool{true, false} {
				list, err := server.ServerGroups()
				testenv.Must(t, err)
				if strings.Contains(list.String(), widget.Group+"/v2") {
					return false
				}
			}
			return apierrors.IsNotFound(err)
		})

		for _, mapper := range []meta.RESTMapper{mapper, relisting} {
			misses(t, mapper, schema.GroupKind{Group: "absent.vane.dev", Kind: "Absent"})
			maps(t, mapper, widget, "v2", "v2")
			misses(t, mapper, schema.GroupKind{Group: widget.Group, Kind: "Absent"})
			misses(t, mapper, widget, "v2")
			if all, err := mapper.RESTMappings(widget); len(all) != 1 || all[0].Resource.Version != "v1" {
				t.Errorf("got %v, %v; want only v1", all, err)
			}
		}
	})
}

func TestAnAPIThatIsDownIsNotTakenForAbsentAndSparesOthers(t *testing.T) {
	onBothServers(t, func(t *testing.T, mapper meta.RESTMapper, spy *spy) {
		spy.down = "/apis/autoscaling/v2"
		for kind, version := range map[schema.GroupKind]string{autoscaler: "v2", {Group: "autoscaling", Kind: "OnlyInV2"}: ""} {
			_, err := mapper.RESTMapping(kind, version)
			var failed *apiutil.ErrResourceDiscoveryFailed
			if !errors.As(err, &failed) || meta.IsNoMatchError(err) || !apierrors.IsServiceUnavailable(err) {
				t.Errorf("%s: got %v, want a discovery failure", kind, err)
			}
		}
		maps(t, mapper, autoscaler, "v1")
		spy.down = ""
		if !spy.legacy { // A version that is marked as down costs no request until something needs it.
			spy.paths = nil
			maps(t, mapper, autoscaler, "v1")
			spy.expect(t, nil)
			maps(t, mapper, autoscaler, "v2", "v2")
		}
		maps(t, mapper, autoscaler, "v2")
	})
}

func TestAnAPIThatIsDownDoesNotFailTheMissOfACoreResource(t *testing.T) {
	onBothServers(t, func(t *testing.T, mapper meta.RESTMapper, spy *spy) {
		spy.down = "/apis/autoscaling/v2"
		apiutil.SetListLifetime(mapper, 0)
		for range 2 {
			if _, err := mapper.KindFor(schema.GroupVersionResource{Version: "v1", Resource: "absent"}); !meta.IsNoMatchError(err) {
				t.Errorf("got %v, want no match", err)
			}
		}
		if !spy.legacy && slices.Contains(spy.paths, spy.down) {
			t.Error("it waited for a version that is marked as down")
		}
	})
}

// hanging answers nothing until the request times out.
type hanging struct{}

func (hanging) RoundTrip(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

func TestFirstLookUpsDoNotTakeTurnsAtAListThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mapper, err := apiutil.NewDynamicRESTMapper(&rest.Config{Host: "127.0.0.1"}, &http.Client{Transport: hanging{}, Timeout: time.Second})
		testenv.Must(t, err)
		start := time.Now()
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				if _, err := mapper.RESTMapping(deployment); err == nil || meta.IsNoMatchError(err) {
					t.Errorf("got %v, want the failure", err)
				}
			})
		}
		wg.Wait()
		if took := time.Since(start); took != time.Second {
			t.Errorf("they took %s, want one timeout", took)
		}
	})
}

func TestANamedVersionNeedsNoListOfGroups(t *testing.T) {
	onBothServers(t, func(t *testing.T, mapper meta.RESTMapper, spy *spy) {
		spy.down, spy.status = "/apis", http.StatusForbidden
		maps(t, mapper, autoscaler, "v1", "v1")
		if _, err := mapper.RESTMapping(deployment); !apierrors.IsForbidden(err) {
			t.Errorf("got %v, want the server's failure", err)
		}
		spy.down = ""
		maps(t, mapper, autoscaler, "v2")
	})
}

func TestAnOutageFailsTheFirstLookUpAndNotALaterOne(t *testing.T) {
	onBothServers(t, func(t *testing.T, mapper meta.RESTMapper, spy *spy) {
		spy.down = "/apis"
		if _, err := mapper.RESTMapping(autoscaler, "v1"); !apierrors.IsServiceUnavailable(err) {
			t.Errorf("got %v, want the server's failure", err)
		}
		spy.down = ""
		maps(t, mapper, autoscaler, "v1", "v1")
		spy.paths = nil
		maps(t, mapper, deployment, "v1", "v1")
		spy.expect(t, nil, "/apis/apps/v1")
	})
}
