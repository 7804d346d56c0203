package manager

import (
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"path"
	"strings"

	"github.com/vane/vane/internal/httpserve"
	"github.com/vane/vane/pkg/healthz"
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

// probes serves the liveness and readiness endpoints. One without checks is
// not found, so that a forgotten check does not pass for health.
type probes struct{ liveness, readiness probe }

type probe struct {
	path string // clean, with a leading slash; empty for the root
	healthz.Handler
}

func newProbes(livenessPath, readinessPath string) (*probes, error) {
	at := func(name string) probe {
		return probe{path: strings.TrimSuffix(path.Join("/", name), "/"), Handler: healthz.Handler{Checks: map[string]healthz.Checker{}}}
	}
	p := &probes{liveness: at(livenessPath), readiness: at(readinessPath)}
	if p.liveness.path == p.readiness.path {
		return nil, fmt.Errorf("LivenessEndpointName and ReadinessEndpointName are both %q: give each its own path", livenessPath)
	}
	return p, nil
}

func (p *probes) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	// One path may lie below the other; the longer is the better match.
	candidates := [2]*probe{&p.liveness, &p.readiness}
	if len(p.readiness.path) > len(p.liveness.path) {
		candidates[0], candidates[1] = candidates[1], candidates[0]
	}
	for _, c := range candidates {
		if len(c.Checks) > 0 && strings.HasPrefix(req.URL.Path+"/", c.path+"/") {
			http.StripPrefix(c.path, c).ServeHTTP(w, req)
			return
		}
	}
	http.NotFound(w, req)
}

func (p *probe) add(name string, check healthz.Checker) error {
	if check == nil {
		return fmt.Errorf("cannot add the check %q: it is nil", name)
	}
	p.Checks[name] = check
	return nil
}
