// Package server serves the metrics of [metrics.Registry] at /metrics.
//
// Importing it adds the metrics of the Go runtime, the process, and client-go's
// requests and work queues to that registry.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/httpserve"
	"github.com/vane/vane/internal/observe/restmetrics"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/metrics"
)

const metricsPath = "/metrics"

// DefaultBindAddress is where metrics are served when Options name no address.
var DefaultBindAddress = ":8080"

// Filter wraps each handler of the metrics server, to guard it for example.
type Filter func(log logr.Logger, handler http.Handler) (http.Handler, error)

// Options configure a metrics server.
type Options struct {
	// SecureServing serves HTTPS instead of HTTP. CertDir, CertName, KeyName
	// and TLSOpts apply only with it.
	SecureServing bool

	// BindAddress defaults to DefaultBindAddress. "0" turns the server off.
	BindAddress string

	// ExtraHandlers are served beside /metrics, by http.ServeMux pattern.
	ExtraHandlers map[string]http.Handler

	// FilterProvider makes the Filter that is put before all handlers. See
	// filters.WithAuthenticationAndAuthorization.
	FilterProvider func(c *rest.Config, httpClient *http.Client) (Filter, error)

	// CertDir holds the certificate and key, which are reloaded when they
	// change. It defaults to k8s-metrics-server/serving-certs in the temporary
	// directory. If either file is missing at the start, the server makes a
	// self-signed certificate.
	CertDir string

	// CertName is the certificate's file in CertDir, "tls.crt" by default.
	CertName string

	// KeyName is the key's file in CertDir, "tls.key" by default.
	KeyName string

	// TLSOpts adjust the TLS configuration. If they supply a certificate,
	// CertDir is not read.
	TLSOpts []func(*tls.Config)

	// HandlerOpts adjust the options of the /metrics handler.
	HandlerOpts []func(*promhttp.HandlerOpts)

	// ListenConfig is what listens on BindAddress.
	ListenConfig net.ListenConfig
}

// Server serves metrics. A manager makes and runs one from its options.
type Server interface {
	// AddExtraHandler serves handler beside /metrics. Call it before Start.
	AddExtraHandler(path string, handler http.Handler) error

	// NeedLeaderElection returns false: every replica serves metrics.
	NeedLeaderElection() bool

	// Start listens, and serves until ctx ends.
	Start(ctx context.Context) error
}

type server struct {
	opts        Options
	handlerOpts promhttp.HandlerOpts
	filter      Filter // may be nil

	mu       sync.Mutex
	started  bool
	handlers map[string]http.Handler
	address  string
}

// NewServer returns a server that is not yet listening, or nil if
// o.BindAddress is "0". config and httpClient are for o.FilterProvider.
func NewServer(o Options, config *rest.Config, httpClient *http.Client) (Server, error) {
	// All packages are initialized by now, also any that took the hooks after us.
	restmetrics.Attach()

	if o.BindAddress = cmp.Or(o.BindAddress, DefaultBindAddress); o.BindAddress == "0" {
		return nil, nil
	}
	if _, _, err := net.SplitHostPort(o.BindAddress); err != nil {
		return nil, fmt.Errorf(`the metrics BindAddress must look like ":8080", or be "0" for none: %w`, err)
	}
	handlerOpts := promhttp.HandlerOpts{ErrorHandling: promhttp.HTTPErrorOnError}
	for _, adjust := range o.HandlerOpts {
		adjust(&handlerOpts)
	}
	s := &server{opts: o, handlerOpts: handlerOpts, handlers: map[string]http.Handler{}}
	for path, handler := range o.ExtraHandlers {
		if err := s.AddExtraHandler(path, handler); err != nil {
			return nil, err
		}
	}
	if o.FilterProvider != nil {
		var err error
		if s.filter, err = o.FilterProvider(config, httpClient); err != nil {
			return nil, fmt.Errorf("creating the metrics server's filter: %w", err)
		}
	}
	return s, nil
}

func (*server) NeedLeaderElection() bool { return false }

// GetBindAddr returns the address that the server listens on, once it does.
func (s *server) GetBindAddr() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.address
}

func (s *server) AddExtraHandler(path string, handler http.Handler) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	switch {
	case s.started:
		err = errors.New("the server has already started")
	case path == metricsPath || s.handlers[path] != nil:
		err = errors.New("that path is taken")
	default:
		err = handle(http.NewServeMux(), path, handler)
	}
	if err != nil {
		return fmt.Errorf("cannot add a handler for %q to the metrics server: %w", path, err)
	}
	s.handlers[path] = handler
	return nil
}

func (s *server) Start(ctx context.Context) error {
	if err := s.serve(ctx); err != nil {
		return fmt.Errorf("metrics server: %w", err)
	}
	return nil
}

func (s *server) serve(ctx context.Context) error {
	logger := log.FromContext(ctx).WithName("metrics")
	mux, err := s.routes(logger)
	if err != nil {
		return err
	}

	var certs httpserve.CertSource
	var secure *tls.Config
	if s.opts.SecureServing {
		if secure, certs, err = s.opts.tlsConfig(logger); err != nil {
			return err
		}
	}
	// Being told to stop while starting is no failure to listen.
	listener, err := s.opts.ListenConfig.Listen(context.WithoutCancel(ctx), "tcp", s.opts.BindAddress)
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.address = listener.Addr().String()
	s.mu.Unlock()

	logger.Info("Serving metrics server", "bindAddress", listener.Addr().String(), "secure", s.opts.SecureServing)
	return httpserve.Run(ctx, httpserve.New(mux), listener, httpserve.Grace, secure, certs)
}

// routes fixes the set of handlers, and puts each behind the filter.
func (s *server) routes(logger logr.Logger) (*http.ServeMux, error) {
	s.mu.Lock()
	s.started = true
	// A program may assign another registry until now.
	s.handlers[metricsPath] = promhttp.HandlerFor(metrics.Registry, s.handlerOpts)
	s.mu.Unlock()

	mux := http.NewServeMux()
	for path, handler := range s.handlers {
		if s.filter != nil {
			var err error
			if handler, err = s.filter(logger.WithValues("path", path), handler); err != nil {
				return nil, fmt.Errorf("filtering %s: %w", path, err)
			}
		}
		if err := handle(mux, path, handler); err != nil {
			return nil, err
		}
	}
	return mux, nil
}

// handle is mux.Handle with an error for a bad or conflicting pattern.
func handle(mux *http.ServeMux, pattern string, handler http.Handler) (err error) {
	defer func() {
		if refusal := recover(); refusal != nil {
			err = fmt.Errorf("%v", refusal)
		}
	}()
	mux.Handle(pattern, handler)
	return nil
}
