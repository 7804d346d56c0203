package informer_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
)

var streaming = reflector.Options{Streaming: true}

// once lets h answer the first request that matches.
func once(match func(*http.Request) bool, h faultproxy.Handler) faultproxy.Handler {
	var done atomic.Bool
	return func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if match(req) && !done.Swap(true) {
			return h(req, server)
		}
		return server.RoundTrip(req)
	}
}

func refuse(err *apierrors.StatusError) faultproxy.Handler {
	return func(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
		return faultproxy.Refuse(req, err.ErrStatus)
	}
}

var forbid = refuse(apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("RBAC says no")))

// expire sends 410 inside the stream.
func expire(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
	const event = `{"type":"ERROR","object":{"kind":"Status","status":"Failure","reason":"Expired","code":410}}`
	return &http.Response{StatusCode: http.StatusOK, Request: req, Body: io.NopCloser(strings.NewReader(event))}, nil
}

func isStreamingList(req *http.Request) bool { return req.URL.Query().Has("sendInitialEvents") }

func TestARelistReportsWhatChangedInTheGap(t *testing.T) {
	t.Parallel()
	tooLarge := apierrors.NewTimeoutError("Too large resource version", 0)
	tooLarge.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge}}
	for name, failure := range map[string]faultproxy.Handler{
		"410 in the stream": expire, "410 as a status": refuse(apierrors.NewResourceExpired("too old")), "504": refuse(tooLarge),
	} {
		t.Run(name, func(t *testing.T) {
			inEveryForm(t, func(f *fixture) {
				for _, name := range []string{"d", "r", "s", "u"} {
					f.create(name, "1")
				}
				f.start(streaming)
				f.expect("add d=1", "add r=1", "add s=1", "add u=1")

				f.tap.Hold()
				f.delete("d")
				f.delete("r")
				f.create("r", "2")
				f.update("u", "2")
				f.create("n", "1")
				f.create("g", "1")
				f.delete("g")
				f.tap.Handle(once(faultproxy.IsWatch, failure))
				f.tap.Cut()
				f.expect("missed delete d=1", "missed delete r=1", "add r=2", "update u=2", "add n=1")

				f.update("s", "2")
				f.expect("update s=2")
				if streamed, _ := f.lists(); streamed != 2 || !strings.Contains(f.cached("d"), "not found") {
					f.Errorf("%d lists, and the deleted object reads as %q", streamed, f.cached("d"))
				}
			})
		})
	}
}

func TestOldContentsAreServedUntilARelistIsWhole(t *testing.T) {
	inEveryForm(t, func(f *fixture) {
		for _, name := range []string{"a", "b", "c"} {
			f.create(name, "1")
		}
		f.start(reflector.Options{PageSize: 2})
		f.expect("add a=1", "add b=1", "add c=1")

		f.tap.Hold()
		f.update("a", "2")
		expireWatch := once(faultproxy.IsWatch, expire)
		midway := make(chan string, 1)
		f.tap.Handle(inPages(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
			if !req.URL.Query().Has("continue") {
				return expireWatch(req, server)
			}
			midway <- f.cached("a")
			return faultproxy.Refuse(req, apierrors.NewResourceExpired("the continue token is too old").ErrStatus)
		}))
		f.tap.Cut()
		f.expect("update a=2")
		if len(midway) != 1 || <-midway != "1" {
			f.Error("half-way through the relist, the old state was not served")
		}
	})
}

func TestListsStandInForAWatchThatCannotWork(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]*apierrors.StatusError{
		"the kind has no watch":  apierrors.NewMethodNotSupported(schema.GroupResource{Resource: "configmaps"}, "watch"),
		"an event can't be sent": apierrors.NewInternalError(errors.New("conversion failed")),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, &corev1.ConfigMap{})
			f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
				if faultproxy.IsWatch(req) {
					return faultproxy.Refuse(req, failure.ErrStatus)
				}
				return server.RoundTrip(req)
			})
			f.create("a", "1")
			f.start(streaming)
			f.update("a", "2")
			f.expect("add a=1", "update a=2")
		})
	}
}

func TestAStreamingListFallsBackToPages(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]faultproxy.Handler{
		"refused": refuse(apierrors.NewInvalid(schema.GroupKind{Kind: "ListOptions"}, "", nil)),
		"never finished": func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
			return server.RoundTrip(faultproxy.WithQuery(req, "allowWatchBookmarks", ""))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inEveryForm(t, func(f *fixture) {
				for _, name := range []string{"a", "b", "c"} {
					f.create(name, "1")
				}
				f.tap.Handle(once(isStreamingList, failure))
				f.start(reflector.Options{Streaming: true, PageSize: 2, StallTimeout: 200 * time.Millisecond})
				f.update("c", "2")
				f.expect("add a=1", "add b=1", "add c=1", "update c=2")
				if streamed, paged := f.lists(); streamed != 1 || paged != 1 {
					f.Errorf("%d streaming and %d paged lists, want one of each", streamed, paged)
				}
			})
		})
	}
}

// endAfter lets the server's response end after n bytes.
func endAfter(n int64) faultproxy.Handler {
	return func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		resp, err := server.RoundTrip(req)
		if err == nil {
			resp.Body = struct {
				io.Reader
				io.Closer
			}{io.LimitReader(resp.Body, n), resp.Body}
		}
		return resp, err
	}
}

func TestADisturbedWatchResumesWithoutARelist(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]faultproxy.Handler{
		"cut inside a frame": endAfter(50), "ended by the server": endAfter(0), "429": refuse(apierrors.NewTooManyRequests("busy", 1)),
	} {
		t.Run(name, func(t *testing.T) {
			inEveryForm(t, func(f *fixture) {
				f.start(streaming)
				f.create("a", "1")
				f.expect("add a=1")

				f.tap.Hold()
				f.update("a", "2")
				f.update("a", "3")
				f.tap.Handle(once(faultproxy.IsWatch, failure))
				f.tap.Cut()
				f.expect("update a=2", "update a=3")
				wantPaged := 0
				if testenv.OldEtcd(f) {
					wantPaged = 1
				}
				if streamed, paged := f.lists(); streamed != 1 || paged != wantPaged {
					f.Errorf("%d streaming and %d paged lists, want 1 and %d", streamed, paged, wantPaged)
				}
			})
		})
	}
}

func TestASilentWatchIsReplaced(t *testing.T) {
	inEveryForm(t, func(f *fixture) {
		f.start(reflector.Options{Streaming: true, IdleTimeout: 2 * time.Second})
		f.tap.Hold()
		f.create("a", "1")
		f.expect("add a=1")
	})
}

func TestAWatchResumesFromItsLastBookmark(t *testing.T) {
	inEveryForm(t, func(f *fixture) {
		// The server sends a bookmark shortly before a watch's time is up.
		f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
			return server.RoundTrip(faultproxy.WithQuery(req, "timeoutSeconds", "3"))
		})
		other := newFixture(f.T, f.example)
		f.start(streaming)
		elsewhere := other.create("a", "1")
		testenv.Eventually(f, "a watch from a version that only a bookmark can have brought", func() bool {
			return slices.ContainsFunc(f.tap.Requests(), func(r faultproxy.Request) bool {
				order, err := resourceversion.CompareResourceVersion(r.Query.Get("resourceVersion"), elsewhere.ResourceVersion)
				return r.Query.Has("watch") && err == nil && order >= 0
			})
		})
	})
}

// A second, younger server stands for the first after a restore from a backup.
func TestARestoreRelistsAndForgetsOwnWrites(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	f := newFixture(t, &corev1.ConfigMap{})
	config := testenv.SecondServer(t)
	backup := corev1client.NewForConfigOrDie(config)
	_, err := backup.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}}, metav1.CreateOptions{})
	f.must(err)
	old, err := backup.ConfigMaps(f.namespace).Create(t.Context(), configMap("a", "0"), metav1.CreateOptions{})
	f.must(err)

	behind := store.ParseVersion(old.ResourceVersion)
	for i, version := 0, store.ParseVersion(f.create("a", "1").ResourceVersion); version < behind+100; i++ {
		version = store.ParseVersion(f.update("a", fmt.Sprint(i%2+2)).ResourceVersion)
	}
	f.update("a", "1")
	f.start(streaming)
	f.expect("add a=1")

	f.tap.Hold()
	f.ownWrite("w", "1")
	if got := f.cached("w"); got != "1" {
		t.Fatalf("the write reads as %q", got)
	}

	transport, err := rest.TransportFor(config)
	f.must(err)
	host, err := url.Parse(config.Host)
	f.must(err)
	// The server forbids all at first, and then for a while only what is no watch.
	var refusedWatches, refusedChecks atomic.Int32
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if faultproxy.IsWatch(req) && refusedWatches.Add(1) <= 2 || !faultproxy.IsWatch(req) && (refusedWatches.Load() <= 2 || refusedChecks.Add(1) <= 2) {
			return forbid(req, server)
		}
		req = req.Clone(req.Context())
		req.URL.Host = host.Host
		req.Header.Del("Authorization")
		return transport.RoundTrip(req)
	})
	f.tap.Cut()
	f.expect("missed delete a=1", "add a=0", "missed delete w=1")
	if got := f.cached("w"); !strings.Contains(got, "not found") {
		t.Errorf("the lost write reads as %q", got)
	}
}

func TestEachFormIsRequestedInItsEncoding(t *testing.T) {
	inEveryForm(t, func(f *fixture) {
		f.create("a", "1")
		var mu sync.Mutex
		var received bytes.Buffer
		f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
			resp, err := server.RoundTrip(req)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				received.WriteString(resp.Header.Get("Content-Type"))
			}
			return resp, err
		})
		f.start(streaming)
		mu.Lock()
		defer mu.Unlock()
		if isJSON := strings.Contains(received.String(), "json"); isJSON != (f.view.Type.Form() == raw.AsJSON) {
			f.Errorf("the server answered with %s", &received)
		}
		if err := f.view.Get(f.Context(), types.NamespacedName{Namespace: "other", Name: "a"}, f.view.Type.New(), informer.ReadOptions{}); err == nil || apierrors.IsNotFound(err) {
			f.Errorf("a read outside the namespace gave %v", err)
		}
	})
}

func TestRetriesWaitForTheirTurn(t *testing.T) {
	t.Parallel()
	f := newFixture(t, &corev1.ConfigMap{})
	f.tap.Handle(func(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
		return faultproxy.Refuse(req, apierrors.NewTooManyRequests("busy", 0).ErrStatus)
	})
	turns := rate.NewLimiter(rate.Every(time.Hour), 2)
	f.run(f.partition(reflector.Options{Streaming: true, Retries: turns}))
	testenv.Eventually(t, "a retry that has to wait", func() bool { return turns.Tokens() < -0.5 })
	if n := len(f.tap.Requests()); n != 3 {
		t.Errorf("a first attempt and two turns made %d requests", n)
	}
}
