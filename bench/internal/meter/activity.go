package meter

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/vane/vane/bench/internal/protocol"
)

const (
	// quietTime without a reconcile shows that the events of the operator's writes have all come.
	quietTime    = time.Second
	settleWithin = 5 * time.Minute
)

// Activity counts requests and reconciles, without asking the library.
type Activity struct {
	writes, reads atomic.Int64
	begun, ended  atomic.Int64
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// CountRequests wraps a transport.
func (a *Activity) CountRequests(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		if req.Method == http.MethodGet {
			a.reads.Add(1)
		} else {
			a.writes.Add(1)
		}
		return next.RoundTrip(req)
	})
}

// BeginReconcile notes that one has begun.
func (a *Activity) BeginReconcile() { a.begun.Add(1) }

// EndReconcile notes that one has ended.
func (a *Activity) EndReconcile() { a.ended.Add(1) }

// Do answers the requests that concern what it counts.
func (a *Activity) Do(req protocol.Request) (float64, error) {
	switch req.Op {
	case protocol.Settle:
		return 0, a.settle()
	case protocol.Writes:
		return float64(a.writes.Load()), nil
	case protocol.Reads:
		return float64(a.reads.Load()), nil
	case protocol.Reconciles:
		return float64(a.ended.Load()), nil
	}
	return 0, fmt.Errorf("unknown operation %q", req.Op)
}

func (a *Activity) settle() error {
	for began := time.Now(); time.Since(began) < settleWithin; {
		ended := a.ended.Load()
		time.Sleep(quietTime)
		if a.begun.Load() == ended {
			return nil
		}
	}
	return fmt.Errorf("still reconciling after %v", settleWithin)
}
