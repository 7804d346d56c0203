// Package faultproxy lets a test watch and disturb the requests of a client to its real
// API server.
package faultproxy

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// Handler answers a request, with or without the server.
type Handler func(req *http.Request, server http.RoundTripper) (*http.Response, error)

// Tap sits in a client's transport.
type Tap struct {
	mu       sync.Mutex
	handler  Handler
	requests []Request
	watches  map[*watchBody]bool
	flowing  chan struct{} // closed unless watches are held
	held     int
}

// Request is what the tap remembers of one.
type Request struct {
	Method, Path, Accept string
	Query                url.Values
}

// New taps the clients that are later made from config.
func New(config *rest.Config) *Tap {
	t := &Tap{watches: map[*watchBody]bool{}, flowing: make(chan struct{})}
	close(t.flowing)
	config.Wrap(func(server http.RoundTripper) http.RoundTripper { return transport{t, server} })
	return t
}

// Handle routes all requests through h, or straight to the server if h is nil.
func (t *Tap) Handle(h Handler) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.handler = h
}

// Requests returns the requests so far.
func (t *Tap) Requests() []Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.requests)
}

// OpenWatches returns the number of watches that the client hasn't closed.
func (t *Tap) OpenWatches() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.watches)
}

// Hold keeps back whatever the open watches bring, until release is called. Watches
// that open later are not held. Given resources, it holds only their watches.
func (t *Tap) Hold(resources ...string) (release func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	gate := make(chan struct{})
	for w := range t.watches {
		if w.isOf(resources) {
			w.gate = gate
		}
	}
	return sync.OnceFunc(func() { close(gate) })
}

// Held returns how often Hold has kept something back.
func (t *Tap) Held() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.held
}

// Cut breaks the open watches, drops what they had kept back, and returns their number.
// Given resources, it breaks only their watches.
func (t *Tap) Cut(resources ...string) (n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for w := range t.watches {
		if w.isOf(resources) {
			close(w.cut)
			w.ReadCloser.Close()
			delete(t.watches, w)
			n++
		}
	}
	return n
}

// IsWatch reports whether req is a watch.
func IsWatch(req *http.Request) bool { return req.URL.Query().Get("watch") == "true" }

// WithQuery returns a copy of req with a parameter set, or removed if value is empty.
func WithQuery(req *http.Request, key, value string) *http.Request {
	req = req.Clone(req.Context())
	query := req.URL.Query()
	if query.Set(key, value); value == "" {
		query.Del(key)
	}
	req.URL.RawQuery = query.Encode()
	return req
}

// Refuse returns the response of a server that fails with status.
func Refuse(req *http.Request, status metav1.Status) (*http.Response, error) {
	status.APIVersion, status.Kind = "v1", "Status"
	body, err := json.Marshal(status)
	return &http.Response{
		StatusCode: int(status.Code), Request: req,
		Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body)),
	}, err
}

type transport struct {
	tap    *Tap
	server http.RoundTripper
}

func (tr transport) WrappedRoundTripper() http.RoundTripper { return tr.server }

func (tr transport) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	t := tr.tap
	t.mu.Lock()
	t.requests = append(t.requests, Request{req.Method, req.URL.Path, req.Header.Get("Accept"), req.URL.Query()})
	handler := t.handler
	t.mu.Unlock()

	if handler != nil {
		resp, err = handler(req, tr.server)
	} else {
		resp, err = tr.server.RoundTrip(req)
	}
	if err == nil && IsWatch(req) {
		t.mu.Lock()
		defer t.mu.Unlock()
		w := &watchBody{ReadCloser: resp.Body, tap: t, req: req, gate: t.flowing, cut: make(chan struct{})}
		t.watches[w], resp.Body = true, w
	}
	return resp, err
}

// ErrCut is what the reader of a watch gets after Cut.
var ErrCut = errors.New("the test cut the connection")

type watchBody struct {
	io.ReadCloser
	tap  *Tap
	req  *http.Request
	gate chan struct{} // guarded by the tap's mu
	cut  chan struct{}
}

func (w *watchBody) isOf(resources []string) bool {
	return len(resources) == 0 || slices.Contains(resources, path.Base(w.req.URL.Path))
}

func (w *watchBody) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	w.tap.mu.Lock()
	gate := w.gate
	select {
	case <-gate:
	default:
		w.tap.held++
	}
	w.tap.mu.Unlock()
	select {
	case <-gate:
	case <-w.cut:
	case <-w.req.Context().Done():
		return 0, w.req.Context().Err()
	}
	select {
	case <-w.cut:
		return 0, ErrCut
	default:
		return n, err
	}
}

func (w *watchBody) Close() error {
	w.tap.mu.Lock()
	defer w.tap.mu.Unlock()
	delete(w.tap.watches, w)
	return w.ReadCloser.Close()
}
