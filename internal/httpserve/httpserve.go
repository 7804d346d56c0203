// Package httpserve runs an HTTP server for as long as a context lives.
package httpserve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

// Grace is how long Vane's diagnostic servers let requests finish when they
// stop. A scrape or a probe needs less; a profile is not worth waiting for.
const Grace = 2 * time.Second

// New returns a server that drops connections which stay idle or never send a
// request. Responses have no time limit, since a profile takes as long as asked.
func New(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 90 * time.Second}
}

// Serve serves on listener until ctx ends, and closes it. Requests in flight
// then get grace to finish before they are cut off; nil means no limit.
func Serve(ctx context.Context, server *http.Server, listener net.Listener, grace *time.Duration) error {
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()

	select {
	case err := <-served:
		if errors.Is(err, http.ErrServerClosed) {
			return nil
		}
		return errors.Join(fmt.Errorf("serving on %s: %w", listener.Addr(), err), server.Close())
	case <-ctx.Done():
	}

	draining := context.WithoutCancel(ctx)
	if grace != nil {
		var cancel context.CancelFunc
		draining, cancel = context.WithTimeout(draining, *grace)
		defer cancel()
	}
	err := server.Shutdown(draining)
	if draining.Err() != nil {
		err = server.Close()
	}
	<-served
	return err
}
