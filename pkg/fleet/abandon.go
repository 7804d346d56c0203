package fleet

import (
	"errors"
	"net/http"
	"sync/atomic"
)

// maxStuck bounds the goroutines that one transport's hang can cost.
const maxStuck = 64

var errStuck = errors.New("its transport doesn't return from requests that have ended: does a credential plugin hang?")

// abandoning returns from a request when its context ends, even if next doesn't. A credential
// plugin, or oauth2's transport, waits for its token whatever the context says.
type abandoning struct {
	next  http.RoundTripper
	stuck atomic.Int32 // requests that were abandoned, and have yet to return
}

// trip is how a request has ended.
type trip struct {
	response *http.Response
	err      error
	panicked any
}

func (a *abandoning) RoundTrip(req *http.Request) (*http.Response, error) {
	if a.stuck.Load() >= maxStuck {
		return nil, refuse(req, errStuck)
	}
	ended, abandoned := make(chan trip), make(chan struct{})
	go func() {
		t := a.try(req)
		select {
		case ended <- t:
		case <-abandoned:
			a.stuck.Add(-1)
			if t.response != nil && t.response.Body != nil {
				_ = t.response.Body.Close()
			}
		}
	}()
	select {
	case t := <-ended:
		if t.panicked != nil {
			panic(t.panicked) // where a controller can recover it
		}
		return t.response, t.err
	case <-req.Context().Done():
		a.stuck.Add(1)
		close(abandoned)
		return nil, req.Context().Err()
	}
}

func (a *abandoning) try(req *http.Request) (t trip) {
	defer func() { t.panicked = recover() }()
	t.response, t.err = a.next.RoundTrip(req) //nolint:bodyclose // RoundTrip returns it, or closes it.
	return t
}
