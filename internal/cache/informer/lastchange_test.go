package informer_test

import (
	"net/http"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
)

func (f *fixture) version(text string) uint64 {
	f.Helper()
	version, err := strconv.ParseUint(text, 10, 64)
	f.must(err)
	return version
}

// passTime writes another kind, and returns the version of a list after that.
func (f *fixture) passTime() uint64 {
	f.Helper()
	testenv.Namespace(f.T)
	list, err := f.server.List(f.Context(), metav1.ListOptions{})
	f.must(err)
	return f.version(list.ResourceVersion)
}

func (f *fixture) lastChange(version uint64) uint64 {
	return f.view.Partitions()[0].LastChange(f.Context(), version)
}

// wantLastChange asks again after an answer of "unknown", which a server that stalls for a second
// may cause. One with an old etcd always does, since its bookmarks don't pass its last event.
func (f *fixture) wantLastChange(given, want uint64) {
	f.Helper()
	got := f.lastChange(given)
	if got == given && testenv.OldEtcd(f) {
		return
	}
	for try := 0; try < 3 && got == given && got != want; try++ {
		got = f.lastChange(given)
	}
	if got != want {
		f.Errorf("the last change up to %d is at %d, want %d", given, got, want)
	}
}

func TestLastChangeIsThatOfTheLastEventThatTheWatchLacks(t *testing.T) {
	t.Parallel()
	f := newFixture(t, &corev1.ConfigMap{})
	f.start(streaming)
	created := f.version(f.create("a", "1").ResourceVersion)
	f.expect("add a=1")
	f.tap.Hold()
	quiet := f.passTime()
	f.wantLastChange(0, created)

	updated := f.version(f.update("a", "2").ResourceVersion)
	listed := f.passTime()
	events, err := f.server.Watch(f.Context(), metav1.ListOptions{ResourceVersion: strconv.FormatUint(updated, 10)})
	f.must(err)
	defer events.Stop()
	f.delete("a")
	deleted := f.version((<-events.ResultChan()).Object.(metav1.Object).GetResourceVersion())
	f.passTime()

	f.wantLastChange(quiet, created)
	f.wantLastChange(updated, updated)
	f.wantLastChange(listed, updated)
	f.wantLastChange(0, deleted)
}

func TestLastChangeIsUnknownUnlessTheServerVouchesForIt(t *testing.T) {
	t.Parallel()
	for name, disturb := range map[string]faultproxy.Handler{
		"its history is too short": refuse(apierrors.NewResourceExpired("too old")),
		"it sends no bookmark": func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
			return server.RoundTrip(faultproxy.WithQuery(req, "allowWatchBookmarks", ""))
		},
		"it never answers": func(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
			<-req.Context().Done()
			return nil, req.Context().Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := lagging(t)
			f.passTime()
			f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
				if !faultproxy.IsWatch(req) {
					return server.RoundTrip(req)
				}
				return disturb(req, server)
			})
			if got := f.lastChange(0); got != 0 {
				t.Errorf("got %d", got)
			}
		})
	}
	t.Run("its bookmark falls short", func(t *testing.T) {
		f := lagging(t)
		future := f.passTime() + 1<<40
		if got := f.lastChange(future); got != future {
			t.Errorf("got %d, want the given %d", got, future)
		}
	})
}
