package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/encoding/raw"
	"github.com/vane/vane/internal/testing/faultproxy"
)

var (
	errLost    = errors.New("the soak lost the response")
	errDropped = errors.New("the soak dropped the request")
)

// transport is the part of the network that knows requests.
type transport struct {
	*network
	server http.RoundTripper
}

func (n *network) wrap(server http.RoundTripper) http.RoundTripper { return transport{n, server} }

func (t transport) WrappedRoundTripper() http.RoundTripper { return t.server }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	sort := "write"
	if faultproxy.IsWatch(req) {
		sort = "watch"
		if err := t.admitWatch(req.Context()); err != nil {
			return nil, err
		}
	} else if req.Method == http.MethodGet {
		sort = "list"
	}
	switch {
	case t.strikes(func(r rates) float64 { return r.drop }):
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, errDropped
	case t.strikes(func(r rates) float64 { return r.throttle }):
		t.note(throttled, sort)
		// With Retry-After client-go tries again; without, the caller must.
		return refuse(req, apierrors.NewTooManyRequests(refusal, 0), t.intN(2))
	case t.strikes(func(r rates) float64 { return r.forbid }):
		t.note(forbidden, sort)
		return refuse(req, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New(refusal)), 0)
	case sort == "list" && t.strikes(func(r rates) float64 { return r.failList }):
		t.note(failed, "list of "+path.Base(req.URL.Path))
		return refuse(req, apierrors.NewServiceUnavailable(refusal), 0)
	}

	resp, err := t.server.RoundTrip(req)
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		return resp, err
	}
	if sort == "write" {
		if t.strikes(func(r rates) float64 { return r.lose }) {
			t.note(lost, req.Method)
			return nil, errors.Join(errLost, resp.Body.Close())
		}
		if t.strikes(func(r rates) float64 { return r.failWrite }) {
			seconds := t.intN(2)
			t.note([]outcome{failed, repeated}[seconds], sort)
			_ = resp.Body.Close()
			return refuse(req, apierrors.NewServiceUnavailable(refusal), seconds)
		}
		return resp, nil
	}
	b := &body{ReadCloser: resp.Body, network: t.network, ctx: req.Context(), resource: path.Base(req.URL.Path), watch: sort == "watch"}
	if isRelist(req) {
		b.promptUntil = time.Now().Add(time.Second)
		t.note(relisted, b.resource)
	}
	if b.watch {
		t.mu.Lock()
		t.watches[b] = true
		t.mu.Unlock()
	}
	resp.Body = b
	return resp, nil
}

// isRelist tells a list of a whole kind from a look at its version, or at a write's result.
func isRelist(req *http.Request) bool {
	if faultproxy.IsWatch(req) {
		return req.URL.Query().Get("sendInitialEvents") == "true"
	}
	return req.URL.Query().Get("limit") != "1" && !strings.Contains(req.URL.Path, "/namespaces/")
}

const refusal = "the soak refuses this request"

// refuse answers with a failure, and with Retry-After unless seconds is 0.
func refuse(req *http.Request, failure *apierrors.StatusError, seconds int) (*http.Response, error) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
	if seconds > 0 {
		failure.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: int32(seconds)}
	}
	resp, err := faultproxy.Refuse(req, failure.ErrStatus)
	if seconds > 0 {
		resp.Header.Set("Retry-After", strconv.Itoa(seconds))
	}
	return resp, err
}

// detainWatches breaks the open watches, and lets none start until release is called.
func (n *network) detainWatches() (release func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	gate := make(chan struct{})
	n.gate = gate
	for b := range n.watches {
		_ = b.ReadCloser.Close()
	}
	return sync.OnceFunc(func() { close(gate) })
}

func (n *network) currentGate() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.gate
}

func (n *network) admitWatch(ctx context.Context) error {
	select {
	case <-n.currentGate():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (n *network) muteWatch(resource string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.muting = resource
}

// body is the response to a list or a watch.
type body struct {
	io.ReadCloser
	network  *network
	ctx      context.Context
	resource string
	watch    bool
	// promptUntil spares a list that is streamed from lagging, which would only make each start slow.
	promptUntil time.Time

	reading sync.Mutex // guards start, since client-go closes a watch while it reads it
	start   []byte     // enough to hold an error event
	err     error      // set once it is torn
}

func (b *body) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.ReadCloser.Read(p)
	if lag := b.lag(); n > 0 && lag > 0 {
		b.network.note(late, b.resource)
		if err := pause(b.ctx, lag); err != nil {
			return 0, err
		}
	}
	switch detained, muted := b.fate(); {
	case detained: // it was on its way when the others were broken
		b.err = io.ErrUnexpectedEOF
		return 0, b.err
	case muted:
		<-b.ctx.Done()
		b.network.note(abandoned, b.resource)
		return 0, b.ctx.Err()
	}
	if n > 2 && b.network.strikes(b.tearRate) {
		b.network.note(torn, b.resource)
		// A proxy may end a response cleanly in the middle of an event.
		b.err = []error{io.EOF, io.ErrUnexpectedEOF}[b.network.intN(2)]
		n, err = 1+b.network.intN(n-2), nil
	}
	b.reading.Lock()
	defer b.reading.Unlock()
	b.start = append(b.start, p[:min(n, 1024-len(b.start))]...)
	return n, err
}

// lag returns how long what has arrived must wait. A lagging watch delivers in bursts, which are
// further apart than a new holder of slots waits for it. Leases are spared, so that slots still move.
func (b *body) lag() time.Duration {
	const period, burst = 2 * time.Second, 200 * time.Millisecond
	b.network.mu.Lock()
	defer b.network.mu.Unlock()
	phase := time.Duration(time.Now().UnixNano()) % period
	if !b.network.lagging || !b.watch || b.resource == "leases" || phase < burst || time.Now().Before(b.promptUntil) {
		return 0
	}
	return period - phase
}

func (b *body) tearRate(r rates) float64 {
	if b.watch {
		return r.tearWatch
	}
	return r.tearList
}

func (b *body) fate() (detained, muted bool) {
	if !b.watch {
		return false, false
	}
	n := b.network
	n.mu.Lock()
	defer n.mu.Unlock()
	select {
	case <-n.gate:
	default:
		return true, false
	}
	if muted = n.muting == b.resource; muted {
		n.muting = ""
	}
	return false, muted
}

func (b *body) Close() error {
	b.reading.Lock()
	start := b.start
	b.reading.Unlock()
	if b.watch {
		b.network.mu.Lock()
		delete(b.network.watches, b)
		b.network.mu.Unlock()
		// A watch from a version that the server lacks starts with an error event.
		if _, _, err := raw.NewWatch(io.NopCloser(bytes.NewReader(start))).Next(); apierrors.IsResourceExpired(err) {
			b.network.note(expired, b.resource)
		}
	}
	return b.ReadCloser.Close()
}
