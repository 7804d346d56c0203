package main

import (
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
)

// tap sits between the library and the API server. It can have the server refuse
// streaming lists, and can declare a watch expired.
type tap struct {
	resource      string
	refuseStreams bool

	// lists counts the requests for all objects that the server was let serve.
	lists atomic.Int64
	// expired refuses to resume a watch, until the next list.
	expired atomic.Bool
	// flow stops requests and responses while it is locked.
	flow  sync.RWMutex
	watch atomic.Pointer[tappedBody]
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func (t *tap) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		if path.Base(req.URL.Path) != t.resource {
			return next.RoundTrip(req)
		}
		t.pass()
		req = req.Clone(req.Context())
		query := req.URL.Query()
		watching := query.Get("watch") == "true" || query.Get("watch") == "1"
		streaming := query.Get("sendInitialEvents") == "true"
		switch {
		case streaming && t.refuseStreams:
			query.Del("resourceVersionMatch") // gets the 422 of a server without the feature
		case streaming, !watching && query.Get("limit") != "1":
			t.lists.Add(1)
			t.expired.Store(false)
		case watching && t.expired.Load():
			return gone(req), nil
		}
		req.URL.RawQuery = query.Encode()

		resp, err := next.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		body := &tappedBody{ReadCloser: resp.Body, tap: t}
		if watching {
			t.watch.Store(body)
		}
		resp.Body = body
		return resp, nil
	})
}

// gone is the server's answer to a watch from a version that it has dropped. A
// server as young as the benchmark's may not have dropped any.
func gone(req *http.Request) *http.Response {
	const status = `{"kind":"Status","apiVersion":"v1","status":"Failure","message":"too old resource version","reason":"Expired","code":410}`
	return &http.Response{
		Request:    req,
		StatusCode: http.StatusGone,
		Header:     http.Header{"Content-Type": {"application/json"}},
		Body:       io.NopCloser(strings.NewReader(status)),
	}
}

// pass waits until traffic may flow.
func (t *tap) pass() {
	t.flow.RLock()
	defer t.flow.RUnlock()
}

// cut ends the watch and stops the flow, until resume.
func (t *tap) cut() error {
	body := t.watch.Load()
	if body == nil {
		return errors.New("there is no watch to cut")
	}
	t.flow.Lock()
	t.expired.Store(true)
	body.cut.Store(true)
	return body.Close()
}

func (t *tap) resume() { t.flow.Unlock() }

type tappedBody struct {
	io.ReadCloser
	tap *tap
	cut atomic.Bool
}

func (b *tappedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.tap.pass()
	if b.cut.Load() {
		return 0, io.EOF
	}
	return n, err
}
