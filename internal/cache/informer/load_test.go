package informer_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
)

// These tests are about what an informer costs the server.

// isOneKey reports whether the server reads a single key for a request.
func isOneKey(r faultproxy.Request) bool {
	_, named := fields.ParseSelectorOrDie(r.Query.Get("fieldSelector")).RequiresExactMatch("metadata.name")
	return named && strings.Contains(r.Path, "/namespaces/")
}

// readsEtcd returns the lists for which a server up to 1.30 reads more than a key from etcd.
func (f *fixture) readsEtcd() (lists []faultproxy.Request) {
	for _, r := range f.tap.Requests() {
		first := r.Query.Get("limit") == "1" && !r.Query.Has("fieldSelector") && !r.Query.Has("labelSelector")
		if !r.Query.Has("watch") && !first && !isOneKey(r) && r.Query.Get("resourceVersion") != "0" {
			lists = append(lists, r)
		}
	}
	return lists
}

func TestAWatchReopensBesideACheckOfOneKey(t *testing.T) {
	t.Parallel()
	f := newFixture(t, &corev1.ConfigMap{})
	f.narrow = func(p *informer.PartitionConfig) {
		p.Selector = informer.Selector{Fields: fields.OneTermEqualSelector("metadata.namespace", f.namespace)}
	}
	f.start(streaming)
	first := len(f.tap.Requests())
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if !faultproxy.IsWatch(req) {
			<-req.Context().Done()
		}
		return server.RoundTrip(req)
	})
	f.tap.Cut()
	f.create("a", "1")
	f.expect("add a=1")
	testenv.Eventually(t, "the check and the watch", func() bool { return len(f.tap.Requests()) >= first+2 })
	for _, r := range f.tap.Requests()[first:] {
		if !r.Query.Has("watch") && !isOneKey(r) {
			t.Errorf("the server has to search for %v", r)
		}
	}
}

// progressing makes the watch cache of ConfigMaps move, as etcd's reports of its progress do.
func (f *fixture) progressing(h faultproxy.Handler) faultproxy.Handler {
	elsewhere := newFixture(f.T, f.example)
	var n atomic.Int32
	return func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if req.URL.Query().Has("resourceVersionMatch") {
			if _, err := elsewhere.server.Create(req.Context(), configMap(fmt.Sprint("n", n.Add(1)), ""), metav1.CreateOptions{}); err != nil {
				return nil, err
			}
		}
		return h(req, server)
	}
}

func TestListsComeFromTheWatchCache(t *testing.T) {
	t.Parallel()
	f := newFixture(t, &corev1.ConfigMap{})
	for _, name := range []string{"a", "b", "c"} {
		f.create(name, "1")
	}
	var expired atomic.Bool
	f.tap.Handle(f.progressing(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if faultproxy.IsWatch(req) && expired.Swap(false) {
			return expire(req, server)
		}
		return server.RoundTrip(req)
	}))
	f.start(reflector.Options{PageSize: 2})
	f.expect("add a=1", "add b=1", "add c=1")

	f.tap.Hold()
	f.update("c", "2")
	expired.Store(true)
	f.tap.Cut()
	f.expect("update c=2")
	if _, paged := f.lists(); paged != 2 || len(f.readsEtcd()) > 0 {
		t.Errorf("%d lists, want 2; from etcd: %v", paged, f.readsEtcd())
	}
}

func TestAWatchCacheThatLagsNeverMakesAListStale(t *testing.T) {
	t.Parallel()
	tooLarge := apierrors.NewTimeoutError("Too large resource version", 1)
	tooLarge.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge}}
	for name, c := range map[string]struct {
		pageSize int64
		// The cache catches up at this wait for it, or never if that is 0.
		catchesUp int32
		// balanced says that only the list itself goes to the server that lags.
		balanced bool
		waits    int32
		fromEtcd bool
	}{
		"a small kind is read from etcd at once": {pageSize: 3, fromEtcd: true},
		"a large one waits for the cache":        {pageSize: 2, catchesUp: 2, waits: 2},
		"but not for ever":                       {pageSize: 2, waits: 2, fromEtcd: true},
		"another server answers the list":        {pageSize: 2, balanced: true, fromEtcd: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, &corev1.ConfigMap{})
			f.create("a", "1")
			f.create("b", "1")
			behind := f.create("d", "1").ResourceVersion
			f.delete("d")
			f.create("c", "1")

			var waits atomic.Int32
			f.tap.Handle(f.progressing(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
				query := req.URL.Query()
				switch isList := !query.Has("fieldSelector"); {
				case c.balanced && !isList:
				case query.Has("resourceVersionMatch"):
					if waits.Add(1) != c.catchesUp {
						return faultproxy.Refuse(req, tooLarge.ErrStatus)
					}
				case query.Get("resourceVersion") == "0" && (c.catchesUp == 0 || waits.Load() < c.catchesUp):
					req = faultproxy.WithQuery(faultproxy.WithQuery(req, "resourceVersion", behind), "resourceVersionMatch", "Exact")
					req = faultproxy.WithQuery(req, "limit", "")
				}
				return server.RoundTrip(req)
			}))
			f.start(reflector.Options{PageSize: c.pageSize})
			f.expect("add a=1", "add b=1", "add c=1")
			if waits.Load() != c.waits || len(f.readsEtcd()) > 0 != c.fromEtcd {
				t.Errorf("%d waits, want %d; from etcd: %v", waits.Load(), c.waits, f.readsEtcd())
			}
		})
	}
}

func TestASilentWatchIsGivenUpWhenTheServersVersionGoesBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t, &metav1.PartialObjectMetadata{})
	f.resource = "podtemplates"
	f.start(reflector.Options{Streaming: true, IdleTimeout: 4 * time.Second})
	var probes atomic.Int32
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if req.URL.Query().Get("resourceVersion") != "0" {
			return server.RoundTrip(req)
		}
		body := fmt.Sprintf(`{"metadata":{"resourceVersion":"%d"},"items":[]}`, max(1, 3-probes.Add(1)))
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}, nil
	})
	watches := f.watches()
	testenv.Eventually(t, "another watch", func() bool { return f.watches() > watches })
	if probes.Load() < 2 {
		t.Errorf("it was given up after %d probes", probes.Load())
	}
}

// Nothing else in this package touches LimitRanges, so the server sends no bookmark for them.
// It runs alone: with other tests writing, a late progress report of etcd can take the server's
// watch cache past the list. Then a bookmark is owed, and comes a minute too late for this test.
func TestAQuietWatchIsLeftOpenAndLooksHealthy(t *testing.T) {
	f := newFixture(t, &metav1.PartialObjectMetadata{})
	f.resource = "limitranges"
	f.start(reflector.Options{Streaming: true, IdleTimeout: 6 * time.Second})
	watches, requests := f.watches(), len(f.tap.Requests())
	longest, restarted := time.Duration(0), false
	testenv.Eventually(t, "more than the limit of silence to pass, and the time since the last contact to start again", func() bool {
		silence := f.view.Report().Silence
		longest, restarted = max(longest, silence), restarted || silence < longest
		return restarted && len(f.tap.Requests()) >= requests+3
	})
	if f.watches() != watches {
		t.Errorf("the watch was opened again: %v", f.tap.Requests())
	}
	for _, r := range f.tap.Requests()[requests:] {
		if !isOneKey(r) || r.Query.Get("resourceVersion") != "0" {
			t.Errorf("the silence has cost %v", r)
		}
	}
}
