package manager

import (
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"

	"github.com/vane/vane/internal/httpserve"
)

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
		m.groups[servers].add(taskFor(s))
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
