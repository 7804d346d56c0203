package informer_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/testing/faultproxy"
	"github.com/vane/vane/internal/testing/testenv"
)

// These tests make the server act as loaded, proxied and aggregated ones do.

func TestAThrottledPageIsRepeatedWithoutTheEarlierOnes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, &corev1.ConfigMap{})
	for _, name := range []string{"a", "b", "c"} {
		f.create(name, "1")
	}
	isLaterPage := func(req *http.Request) bool { return req.URL.Query().Has("continue") }
	f.tap.Handle(inPages(once(isLaterPage, func(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
		resp, err := faultproxy.Refuse(req, apierrors.NewTooManyRequests("busy", 1).ErrStatus)
		resp.Header.Set("Retry-After", "1")
		return resp, err
	})))
	f.start(reflector.Options{PageSize: 2})
	f.expect("add a=1", "add b=1", "add c=1")
	if _, paged := f.lists(); paged != 1 {
		t.Errorf("the list was begun %d times", paged)
	}
}

func TestAListIsShownAlthoughAProxyKeepsTheWatchsHeadersBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t, &corev1.ConfigMap{})
	f.create("a", "1")
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		// Without bookmarks, only a change brings the first event.
		resp, err := server.RoundTrip(faultproxy.WithQuery(req, "allowWatchBookmarks", ""))
		if err != nil || !faultproxy.IsWatch(req) {
			return resp, err
		}
		first := make([]byte, 1)
		if _, err := io.ReadFull(resp.Body, first); err != nil {
			return nil, errors.Join(err, resp.Body.Close())
		}
		resp.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(first), resp.Body), resp.Body}
		return resp, nil
	})
	f.start(reflector.Options{StallTimeout: 200 * time.Millisecond})
	f.update("a", "2")
	f.expect("add a=1", "update a=2")
	if _, paged := f.lists(); paged != 1 || f.watches() != 1 {
		t.Errorf("want a list and a watch, got %v", f.tap.Requests())
	}
}

func TestAListGetsPastAnEventThatNeverArrives(t *testing.T) {
	t.Parallel()
	for name, body := range map[string]string{
		"the server can't encode it": "",
		"it is of a corrupt object":  `{"type":"ERROR","object":{"kind":"Status","status":"Failure","reason":"StorageReadError","code":500}}`,
		"it is malformed":            `{"type":"MODIFIED","object":{}}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, &corev1.ConfigMap{})
			f.create("a", "1")
			f.start(streaming)
			f.tap.Hold()
			f.update("a", "2")
			f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
				if faultproxy.IsWatch(req) && !isStreamingList(req) {
					return &http.Response{StatusCode: http.StatusOK, Request: req, Body: io.NopCloser(strings.NewReader(body))}, nil
				}
				return server.RoundTrip(req)
			})
			f.tap.Cut()
			f.expect("add a=1", "update a=2")
		})
	}
}

func TestAListWithoutAVersionIsRepeatedAfterAGap(t *testing.T) {
	t.Parallel()
	f := newFixture(t, &unstructured.Unstructured{})
	var resumed atomic.Bool
	f.tap.Handle(func(req *http.Request, server http.RoundTripper) (*http.Response, error) {
		if faultproxy.IsWatch(req) && req.URL.Query().Has("resourceVersion") {
			resumed.Store(true)
		}
		resp, err := server.RoundTrip(faultproxy.WithQuery(req, "allowWatchBookmarks", ""))
		if err != nil || faultproxy.IsWatch(req) {
			return resp, err
		}
		defer resp.Body.Close()
		var list map[string]json.RawMessage
		if err := json.NewDecoder(resp.Body).Decode(&list); err != nil {
			return nil, err
		}
		delete(list, "metadata")
		body, err := json.Marshal(list)
		return &http.Response{StatusCode: resp.StatusCode, Request: req, Body: io.NopCloser(bytes.NewReader(body))}, err
	})
	f.create("b", "1")
	f.create("a", "1")
	f.start(reflector.Options{})
	f.create("c", "1")
	f.expect("add a=1", "add b=1", "add c=1")

	f.tap.Hold()
	f.delete("a")
	f.tap.Cut()
	f.expect("missed delete a=1")
	if resumed.Load() {
		t.Error("a watch resumed from the version of an object that it had added")
	}
}

func TestAWaitForADeniedFirstListEndsWithItsCause(t *testing.T) {
	t.Parallel()
	f := newFixture(t, &corev1.ConfigMap{})
	f.tap.Handle(forbid)
	f.run(f.partition(streaming))
	testenv.Eventually(t, "the refusal", func() bool { return f.view.Report().Err != nil })
	read := func(ctx context.Context) error {
		return f.view.Get(ctx, types.NamespacedName{Namespace: f.namespace, Name: "a"}, &corev1.ConfigMap{}, informer.ReadOptions{})
	}
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := read(brief); !apierrors.IsForbidden(err) || brief.Err() == nil {
		t.Errorf("a read with a deadline got %v, and its context %v", err, brief.Err())
	}
	f.view.Partitions()[0].OutlastGrace()
	if err := read(t.Context()); !apierrors.IsForbidden(err) {
		t.Errorf("a read after the grace got %v", err)
	}
}

func TestReadsFailOnceARefusalHasLasted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, &corev1.ConfigMap{})
	f.create("a", "1")
	f.start(streaming)
	f.tap.Handle(forbid)
	f.tap.Cut()
	testenv.Eventually(t, "the refusal", func() bool { return f.view.Report().Err != nil })
	if got := f.cached("a"); got != "1" {
		t.Errorf("a refusal that may pass has made a read give %q", got)
	}
	testenv.Eventually(t, "reads to name the missing rule", func() bool {
		f.view.Partitions()[0].OutlastGrace()
		return strings.Contains(f.cached("a"), `verbs: ["list", "watch"]`)
	})
	key := types.NamespacedName{Namespace: f.namespace, Name: "a"}
	if err := f.view.Get(context.WithValue(t.Context(), handlerKey{}, true), key, &corev1.ConfigMap{}, informer.ReadOptions{}); err != nil {
		t.Errorf("a map function would lose its event to %v", err)
	}

	f.tap.Handle(nil)
	testenv.Eventually(t, "reads to work again", func() bool { return f.cached("a") == "1" })
}
