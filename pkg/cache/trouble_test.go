package cache_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/queue"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// inReconcile returns a context such as a reconciler gets.
func (f *fixture) inReconcile() context.Context { return hooks.WithRun(f.Context(), &hooks.Run{}) }

func refuse(err *apierrors.StatusError) faultproxy.Handler {
	return func(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
		return faultproxy.Refuse(req, err.ErrStatus)
	}
}

func staySilent(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

var unavailable = refuse(apierrors.NewServiceUnavailable("etcd is down"))

// storedThen lets the server store each write, and has answer stand in for its response.
func storedThen(answer faultproxy.Handler) faultproxy.Handler {
	return func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		resp, err := server.RoundTrip(req)
		if err != nil || req.Method == http.MethodGet {
			return resp, err
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		return answer(req, server)
	}
}

// failWrite makes a write whose outcome the cache can't know.
func (f *fixture) failWrite(h faultproxy.Handler, write func() error) {
	f.Helper()
	_, err := f.client.IsObjectNamespaced(&corev1.ConfigMap{}) // the client discovers the kind
	f.must(err)
	f.tap.Handle(h)
	if err := write(); !apierrors.IsServiceUnavailable(err) {
		f.Fatalf("the write gave %v", err)
	}
	f.tap.Handle(nil)
}

// askedSince returns the field selector of each request for ConfigMaps that is neither a
// write nor a watch, from the given request on.
func (f *fixture) askedSince(first int) (selectors []string) {
	for _, r := range f.tap.Requests()[first:] {
		if r.Method == http.MethodGet && !r.Query.Has("watch") && strings.HasSuffix(r.Path, "/configmaps") {
			selectors = append(selectors, strings.TrimPrefix(r.Query.Get("fieldSelector"), "metadata.name="))
		}
	}
	return selectors
}

func TestAMapFunctionReadsWhileTheServerIsInTrouble(t *testing.T) {
	t.Parallel()
	for name, trouble := range map[string]faultproxy.Handler{
		"503": unavailable, "429": refuse(apierrors.NewTooManyRequests("busy", 600)), "silence": staySilent,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t).build(cache.Options{}).start()
			f.must(f.client.Create(t.Context(), f.configMap("a", "1")))
			f.wantListed("a=1", &corev1.ConfigMapList{})
			keys := queue.New[reconcile.Request]("")
			defer keys.ShutDown()
			widgets := source.Kind[client.Object](f.cache, &testapi.Widget{}, handler.EnqueueRequestsFromMapFunc(
				func(ctx context.Context, obj client.Object) []reconcile.Request {
					var list corev1.ConfigMapList
					if f.client.List(ctx, &list) != nil {
						return nil
					}
					return []reconcile.Request{{NamespacedName: f.key(obj.GetName() + " for " + describeAll(&list))}}
				}))
			f.must(errors.Join(widgets.Start(t.Context(), keys), widgets.WaitForSync(t.Context())))

			f.failWrite(unavailable, func() error { return f.client.Update(t.Context(), f.configMap("a", "2")) })
			f.tap.Handle(trouble)
			// At a second each, these would outlast the test's time limit.
			const events = 150
			for i := range events {
				f.must(f.other.Create(t.Context(), f.widget(fmt.Sprint("w", i), "1")))
			}
			testenv.Eventually(t, "every wake-up", func() bool { return keys.Len() == events })
			if key, _ := keys.Get(); key.Name != "w0 for a=1" {
				t.Errorf("the first key is %q", key.Name)
			}
			if n := f.requests("configmaps", false); n == 0 || n > events/3 {
				t.Errorf("%d events made %d requests", events, n)
			}
		})
	}
}

func TestAReconcileAsksForTheInvalidatedNameAndHonoursRetryAfter(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	f.must(f.other.Create(t.Context(), f.configMap("other", "1")))
	f.stall(&corev1.ConfigMap{})
	f.failWrite(storedThen(unavailable), func() error { return f.client.Create(t.Context(), f.configMap("a", "1")) })

	var refused atomic.Pointer[time.Time]
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if refused.CompareAndSwap(nil, new(time.Now())) {
			return faultproxy.Refuse(req, apierrors.NewTooManyRequests("busy", 2).ErrStatus)
		}
		if time.Since(*refused.Load()) < 2*time.Second {
			t.Error("the cache asked again before Retry-After")
		}
		return server.RoundTrip(req)
	})
	first, results := len(f.tap.Requests()), make(chan string)
	const workers = 8
	for range workers {
		go func() {
			var list corev1.ConfigMapList
			results <- fmt.Sprint(f.client.List(f.inReconcile(), &list), " ", describeAll(&list))
		}()
	}
	for range workers {
		if got := <-results; got != "<nil> a=1 other=1" {
			t.Errorf("got %s", got)
		}
	}
	if got := f.askedSince(first); !slices.Equal(got, []string{"a", "a"}) {
		t.Errorf("%d readers asked for %q", workers, got)
	}
}

func TestAReconcileGivesUpOnAServerThatDoesNotHelp(t *testing.T) {
	t.Parallel()
	for want, trouble := range map[string]faultproxy.Handler{"busy": refuse(apierrors.NewTooManyRequests("busy", 600)), "deadline exceeded": staySilent} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t).build(cache.Options{}).start()
			f.stall(&corev1.ConfigMap{})
			f.failWrite(unavailable, func() error { return f.client.Create(t.Context(), f.configMap("a", "1")) })
			f.tap.Handle(trouble)
			first := len(f.tap.Requests())
			ctx := f.inReconcile()
			if want == "deadline exceeded" {
				// Package informer tests the cache's own limit, on a fake clock.
				limited, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				ctx = limited
			}
			for retries := map[string]int{"busy": 5, "deadline exceeded": 1}[want]; retries > 0; retries-- {
				if err := f.client.Get(ctx, f.key("a"), &corev1.ConfigMap{}); err == nil || !strings.Contains(err.Error(), want) {
					t.Fatalf("got %v", err)
				}
			}
			if err := f.client.Get(f.inReconcile(), f.key("b"), &corev1.ConfigMap{}); !apierrors.IsNotFound(err) {
				t.Errorf("a name that was not written gave %v", err)
			}
			testenv.Eventually(t, "the request", func() bool { return len(f.askedSince(first)) > 0 })
			if got := f.askedSince(first); len(got) != 1 {
				t.Errorf("the reads asked for %q", got)
			}
		})
	}
}

func TestAGetAsksOnceForItsNameWhenTheWholeNamespaceIsInvalidated(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	f.must(errors.Join(f.other.Create(t.Context(), f.configMap("a", "1")), f.other.Create(t.Context(), f.configMap("b", "2"))))
	f.stall(&corev1.ConfigMap{})
	f.failWrite(storedThen(unavailable), func() error {
		return f.client.DeleteAllOf(t.Context(), &corev1.ConfigMap{}, client.InNamespace(f.namespace))
	})
	first := len(f.tap.Requests())
	for range 3 {
		if err := f.client.Get(f.inReconcile(), f.key("a"), &corev1.ConfigMap{}); !apierrors.IsNotFound(err) {
			t.Fatalf("got %v", err)
		}
	}
	if got := f.askedSince(first); !slices.Equal(got, []string{"a"}) {
		t.Errorf("the reads asked for %q", got)
	}
	f.wantListed("", &corev1.ConfigMapList{})
}

func TestDeleteAllOfInvalidatesOnlyWhatItNames(t *testing.T) {
	t.Parallel()
	for _, form := range formsOf(configMapKind) {
		f := newFixture(t).build(cache.Options{}).start()
		for name, value := range map[string]string{"a": "1", "b": "2", "c": "3"} {
			f.must(f.other.Create(t.Context(), f.configMap(name, value)))
		}
		events := f.events(&corev1.ConfigMap{})
		deleteAll := func(value string) {
			f.must(f.client.DeleteAllOf(t.Context(), form.new(), client.InNamespace(f.namespace), client.MatchingLabels{"value": value}))
		}
		first := len(f.tap.Requests())
		wantAsked := func(after string, want ...string) {
			t.Helper()
			if got := f.askedSince(first); !slices.Equal(got, want) {
				t.Fatalf("%s, after %s: the cache asked for %q, want %q", form, after, got, want)
			}
		}

		deleteAll("none")
		f.must(f.client.Get(t.Context(), f.key("a"), &corev1.ConfigMap{}))
		f.wantListed("a=1 b=2 c=3", &corev1.ConfigMapList{})
		wantAsked("deleting nothing")

		deleteAll("1")
		testenv.Eventually(t, "the event", func() bool { return events.count("delete a") == 1 })
		f.wantListed("b=2 c=3", &corev1.ConfigMapList{})
		wantAsked("a delete that the watch has shown")

		f.stall()
		deleteAll("2")
		f.must(f.client.Get(t.Context(), f.key("c"), &corev1.ConfigMap{}))
		wantAsked("reading another object")
		f.wantListed("c=3", &corev1.ConfigMapList{})
		wantAsked("a delete that the watch has not shown", "b")
	}
}

func TestDeleteAllOfOfObjectsThatLingerCostsNoRequestOnceTheyAreSeenTerminating(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	f.wantListed("", &corev1.ConfigMapList{})
	held := f.configMap("a", "1")
	held.Finalizers = []string{"vane.dev/hold"}
	f.must(f.other.Create(t.Context(), held))
	for round := range 3 {
		f.must(f.client.DeleteAllOf(t.Context(), &corev1.ConfigMap{}, client.InNamespace(f.namespace)))
		bell := f.configMap(fmt.Sprint("bell", round), "1")
		f.must(f.other.Create(t.Context(), bell))
		testenv.Eventually(t, "the events", func() bool { return f.client.Get(t.Context(), f.key(bell.Name), bell) == nil })
		first := len(f.tap.Requests())
		f.must(f.client.List(t.Context(), &corev1.ConfigMapList{}))
		f.must(f.client.Get(t.Context(), f.key("a"), held))
		if asked := f.askedSince(first); len(asked) > 0 || held.DeletionTimestamp == nil {
			t.Errorf("round %d asked for %q, and shows the deletion time %v", round, asked, held.DeletionTimestamp)
		}
	}
}

func TestSyncedReadsOutlastAServerWhoseRBACHasNotSynced(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{}).start()
	f.must(f.other.Create(t.Context(), f.configMap("a", "1")))
	f.wantListed("a=1", &corev1.ConfigMapList{})
	f.must(f.client.Create(t.Context(), &corev1.Secret{ObjectMeta: f.meta("a", "1")}, client.DryRunAll)) // discovers the kind

	f.tap.Handle(refuse(apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("RBAC is not ready"))))
	f.tap.Cut()
	testenv.Eventually(t, "refused watches", func() bool { return f.logged.count("RBAC is not ready") > 1 })
	f.must(f.client.Get(f.inReconcile(), f.key("a"), &corev1.ConfigMap{}))
	f.wantListed("a=1", &corev1.ConfigMapList{})
	if err := f.client.List(f.inReconcile(), &corev1.SecretList{}); !apierrors.IsForbidden(err) {
		t.Errorf("a first list gave %v", err)
	}
}

func TestAFirstReadOutsideAReconcileOutlastsABriefDenial(t *testing.T) {
	t.Parallel()
	for name, denial := range map[string]*apierrors.StatusError{
		"403": apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("not yet")), "401": apierrors.NewUnauthorized("not yet"),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t).build(cache.Options{}).start()
			f.must(f.other.Create(t.Context(), f.configMap("a", "1")))
			var denied atomic.Int32
			f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
				if strings.HasSuffix(req.URL.Path, "/configmaps") && denied.Add(1) <= 4 {
					return faultproxy.Refuse(req, denial.ErrStatus)
				}
				return server.RoundTrip(req)
			})
			f.wantListed("a=1", &corev1.ConfigMapList{})
		})
	}
}

func TestAStoppedCacheKeepsNoWrites(t *testing.T) {
	t.Parallel()
	f := newFixture(t).build(cache.Options{})
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- f.cache.Start(ctx) }()
	f.cache.WaitForCacheSync(t.Context())
	f.wantListed("", &corev1.ConfigMapList{})
	stop()
	f.must(<-stopped)

	f.must(f.client.Create(t.Context(), f.configMap("a", "1")))
	f.wantListed("", &corev1.ConfigMapList{})
}
