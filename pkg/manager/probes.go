package manager

import (
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/vane/vane/pkg/healthz"
)

// probes serves the liveness and readiness endpoints. One without checks is
// not found, so that a forgotten check does not pass for health.
type probes struct{ liveness, readiness probe }

type probe struct {
	path string // clean, with a leading slash; empty for the root
	healthz.Handler
	stopping func() bool // if set, it counts as a check, and one that no request can leave out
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
		if (len(c.Checks) > 0 || c.stopping != nil) && strings.HasPrefix(req.URL.Path+"/", c.path+"/") {
			http.StripPrefix(c.path, c).ServeHTTP(w, req)
			return
		}
	}
	http.NotFound(w, req)
}

func (p *probe) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if p.stopping != nil && p.stopping() {
		http.Error(w, "the manager is stopping", http.StatusInternalServerError)
		return
	}
	p.Handler.ServeHTTP(w, req)
}

func (p *probe) add(name string, check healthz.Checker) error {
	if check == nil {
		return fmt.Errorf("cannot add the check %q: it is nil", name)
	}
	p.Checks[name] = check
	return nil
}
