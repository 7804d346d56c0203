// Package webhook is the HTTPS server that the API server calls for admission and
// conversion. A manager runs one; builder.WebhookManagedBy registers typed hooks
// on it, and Server.Register takes any http.Handler.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/httpserve"
	"github.com/vane/vane/pkg/healthz"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/webhook/internal/requestmetrics"
)

const (
	// callTimeout is the longest that the API server waits for a webhook, and so
	// the longest that a stopping server lets one run.
	callTimeout = 30 * time.Second

	// idleTimeout outlasts client-go's 90 s, so that the caller closes an idle
	// connection first and never sends a request into a closing one.
	idleTimeout = 2 * time.Minute
)

// Server serves webhooks over TLS.
type Server interface {
	// NeedLeaderElection returns false: every replica answers webhooks.
	NeedLeaderElection() bool

	// Register serves hook at path, before or after Start. It panics if path is taken.
	Register(path string, hook http.Handler)

	// Start serves until ctx ends, and then finishes the requests in flight.
	Start(ctx context.Context) error

	// StartedChecker returns a check that passes while the server accepts connections.
	StartedChecker() healthz.Checker

	// WebhookMux returns the mux on which hooks are registered.
	WebhookMux() *http.ServeMux
}

// NewServer returns a DefaultServer. It opens nothing before Start.
func NewServer(o Options) Server {
	return &DefaultServer{Options: o}
}

// DefaultServer is the Server that NewServer returns. Its zero value is usable.
type DefaultServer struct {
	// Options must not change after the first call of a method.
	Options Options

	defaults sync.Once
	started  atomic.Bool // Start has been called
	serving  atomic.Bool
}

func (s *DefaultServer) options() *Options {
	s.defaults.Do(s.Options.setDefaults)
	return &s.Options
}

func logger() logr.Logger { return log.Log.WithName("webhook") }

// NeedLeaderElection implements Server.
func (*DefaultServer) NeedLeaderElection() bool { return false }

// WebhookMux implements Server.
func (s *DefaultServer) WebhookMux() *http.ServeMux { return s.options().WebhookMux }

// Register implements Server.
func (s *DefaultServer) Register(path string, hook http.Handler) {
	s.WebhookMux().Handle(path, requestmetrics.Instrument(path, hook))
	logger().Info("Registered webhook", "path", path)
}

// StartedChecker implements Server. A disabled server always passes.
func (s *DefaultServer) StartedChecker() healthz.Checker {
	return func(*http.Request) error {
		if s.serving.Load() || s.options().disabled() {
			return nil
		}
		return errors.New("the webhook server is not serving")
	}
}

// Start implements Server. It can be called once.
func (s *DefaultServer) Start(ctx context.Context) error {
	if s.started.Swap(true) {
		return errors.New("the webhook server was already started")
	}
	o := s.options()
	if o.disabled() {
		logger().Info("The webhook server is disabled")
		return nil
	}

	o, err := o.underDev(os.Getenv(devVariable))
	if err != nil {
		return fmt.Errorf("webhook server: %w", err)
	}
	config, certs, err := o.tlsConfig(ctx)
	if err != nil {
		if ctx.Err() != nil {
			return nil // being stopped while starting is no failure
		}
		return fmt.Errorf("webhook server: %w", err)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(o.Host, strconv.Itoa(o.Port)))
	if err != nil {
		return fmt.Errorf("webhook server: %w", err)
	}
	drain := hooks.DrainFrom(ctx)
	if drain.Enter() {
		defer drain.Exit()
	}
	server := httpserve.New(closeConnectionsIn(drain, o.WebhookMux))
	server.IdleTimeout = idleTimeout
	server.ErrorLog = slog.NewLogLogger(logr.ToSlogHandler(logger()), slog.LevelInfo)

	s.serving.Store(true)
	defer s.serving.Store(false)
	// Readiness fails as soon as the server is told to stop, while it finishes its requests.
	defer context.AfterFunc(ctx, func() { s.serving.Store(false) })()
	logger().Info("Serving webhooks", "address", listener.Addr().String())
	return httpserve.Run(ctx, server, listener, callTimeout, config, certs)
}

// closeConnectionsIn has each answer of a drain end its connection, which in HTTP/2 is a GOAWAY.
// A balancer moves only new connections, and the API server doesn't repeat a call that it has
// sent into a closing one. So its connections must be gone before the server stops.
func closeConnectionsIn(drain *hooks.Drain, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if drain.Begun() {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, req)
	})
}
