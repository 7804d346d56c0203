package main

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// quietTime without a reconcile shows that the events of the operator's writes have all come.
	quietTime    = time.Second
	settleWithin = 5 * time.Minute
)

// activity counts requests and reconciles, without asking the library.
type activity struct {
	writes, reads atomic.Int64
	begun, ended  atomic.Int64
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func (a *activity) countRequests(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		if req.Method == http.MethodGet {
			a.reads.Add(1)
		} else {
			a.writes.Add(1)
		}
		return next.RoundTrip(req)
	})
}

func (a *activity) settle() error {
	for began := time.Now(); time.Since(began) < settleWithin; {
		ended := a.ended.Load()
		time.Sleep(quietTime)
		if a.begun.Load() == ended {
			return nil
		}
	}
	return fmt.Errorf("still reconciling after %v", settleWithin)
}
