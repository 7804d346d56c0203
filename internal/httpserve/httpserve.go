// Package httpserve runs an HTTP server for as long as a context lives.
package httpserve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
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

// CertSource has a serving certificate, and keeps it current while Start runs.
type CertSource interface {
	GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error)
	Start(context.Context) error
}

// TLSConfig returns a server's configuration as the user's options adjust it, and
// whether those have supplied a certificate.
func TLSConfig(options []func(*tls.Config)) (config *tls.Config, hasCertificate bool) {
	config = &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}}
	for _, adjust := range options {
		adjust(config)
	}
	return config, config.GetCertificate != nil || len(config.Certificates) > 0
}

// Run is Serve for a server from New. Its requests get the values of ctx, but not its end,
// so that they can finish. Unless config is nil, it serves TLS. Unless certs is nil, it runs
// certs meanwhile, and serves its certificate.
func Run(ctx context.Context, server *http.Server, listener net.Listener, grace time.Duration, config *tls.Config, certs CertSource) error {
	server.BaseContext = func(net.Listener) context.Context { return context.WithoutCancel(ctx) }
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	group, running := errgroup.WithContext(ctx)
	if certs != nil {
		config.GetCertificate = certs.GetCertificate
		group.Go(func() error { return certs.Start(running) })
	}
	group.Go(func() error { return Serve(running, server, listener, &grace) })
	return group.Wait()
}
