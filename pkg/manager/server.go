package manager

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/vane/vane/internal/httpserve"
	"github.com/vane/vane/pkg/log"
)

// Server is a Runnable that serves HTTP. Unless it is for the leader only, a
// manager starts it before the caches and stops it last.
type Server struct {
	// Name tells this server from others in logs and errors.
	Name string

	// Server is required.
	Server *http.Server

	// Listener is where to serve. By default Start listens on Server.Addr.
	Listener net.Listener

	// OnlyServeWhenLeader keeps the server from starting on a standby.
	OnlyServeWhenLeader bool

	// ShutdownTimeout is how long requests may take to finish when the server
	// stops, before they are cut off. By default there is no limit.
	ShutdownTimeout *time.Duration
}

// NeedLeaderElection returns OnlyServeWhenLeader.
func (s *Server) NeedLeaderElection() bool { return s.OnlyServeWhenLeader }

// Start serves until ctx ends, and closes the listener.
func (s *Server) Start(ctx context.Context) error {
	if s.Server == nil {
		return fmt.Errorf("server %q: its Server field is nil", s.Name)
	}
	listener := s.Listener
	if listener == nil {
		var err error
		if listener, err = net.Listen("tcp", cmp.Or(s.Server.Addr, ":http")); err != nil {
			return fmt.Errorf("server %q: %w", s.Name, err)
		}
	}
	log.FromContext(ctx).Info("Starting server", "name", s.Name, "addr", listener.Addr().String())
	if err := httpserve.Serve(ctx, s.Server, listener, s.ShutdownTimeout); err != nil {
		return fmt.Errorf("server %q: %w", s.Name, err)
	}
	return nil
}

// addDiagnosticServers binds the probe and pprof addresses: both or neither.
func (m *manager) addDiagnosticServers() error {
	var bound []*Server
	for _, s := range []struct {
		name, option, address string
		handler               http.Handler
	}{
		{"health probe", "HealthProbeBindAddress", m.opts.HealthProbeBindAddress, m.probes},
		{"pprof", "PprofBindAddress", m.opts.PprofBindAddress, pprofHandler()},
	} {
		if s.address == "" || s.address == "0" {
			continue
		}
		listener, err := net.Listen("tcp", s.address)
		if err != nil {
			for _, earlier := range bound {
				_ = earlier.Listener.Close()
			}
			return fmt.Errorf("listening on the %s %q: %w", s.option, s.address, err)
		}
		bound = append(bound, &Server{Name: s.name, Server: httpserve.New(s.handler), Listener: listener, ShutdownTimeout: new(httpserve.Grace)})
	}
	for _, s := range bound {
		m.groups[servers].add(task{name: "the " + s.Name + " server", run: func(ctx context.Context) error {
			s.Server.BaseContext = func(net.Listener) context.Context { return context.WithoutCancel(ctx) }
			return s.Start(ctx)
		}})
	}
	return nil
}

func pprofHandler() http.Handler {
	mux := http.NewServeMux()
	for name, serve := range map[string]http.HandlerFunc{
		"": pprof.Index, "cmdline": pprof.Cmdline, "profile": pprof.Profile, "symbol": pprof.Symbol, "trace": pprof.Trace,
	} {
		mux.Handle("/debug/pprof/"+name, serve)
	}
	return mux
}
