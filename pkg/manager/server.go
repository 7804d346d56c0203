package manager

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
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
