// Package healthz serves liveness and readiness checks in the format of
// Kubernetes' own components.
package healthz

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/vane/vane/pkg/log"
)

// Checker reports a problem, or nil when all is well.
type Checker func(req *http.Request) error

// Ping always passes: it shows that the process answers.
var Ping Checker = func(*http.Request) error { return nil }

// CheckHandler serves one check, and shows its error.
type CheckHandler struct {
	Checker
}

func (h CheckHandler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if err := h.Checker(req); err != nil {
		reply(w, http.StatusInternalServerError, fmt.Sprintf("internal server error: %v\n", err))
		return
	}
	reply(w, http.StatusOK, "ok")
}

// Handler serves all of its checks at the root path, and each at /NAME. At the
// root, ?verbose lists the checks and ?exclude=NAME skips one.
type Handler struct {
	// Checks must not change while the handler serves. Without any, it has Ping.
	Checks map[string]Checker
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	checks := h.Checks
	if len(checks) == 0 {
		checks = map[string]Checker{"ping": Ping}
	}
	name := strings.Trim(req.URL.Path, "/")
	if name == "" {
		serveAll(w, req, checks)
	} else if check, ok := checks[name]; ok {
		CheckHandler{check}.ServeHTTP(w, req)
	} else {
		http.NotFound(w, req)
	}
}

func serveAll(w http.ResponseWriter, req *http.Request, checks map[string]Checker) {
	query := req.URL.Query()
	excluded := slices.Compact(slices.Sorted(slices.Values(query["exclude"])))

	var report strings.Builder
	healthy := true
	for _, name := range slices.Sorted(maps.Keys(checks)) {
		if slices.Contains(excluded, name) {
			fmt.Fprintf(&report, "[+]%s excluded: ok\n", name)
		} else if err := checks[name](req); err != nil {
			// The kubelet copies this report into Events, which many may read.
			fmt.Fprintf(&report, "[-]%s failed: reason withheld\n", name)
			log.Log.WithName("healthz").Info("A health check failed", "check", name, "reason", err.Error())
			healthy = false
		} else {
			fmt.Fprintf(&report, "[+]%s ok\n", name)
		}
	}
	var unknown []string
	for _, name := range excluded {
		if _, ok := checks[name]; !ok {
			unknown = append(unknown, strconv.Quote(name))
		}
	}
	if len(unknown) > 0 {
		fmt.Fprintf(&report, "warn: some health checks cannot be excluded: no matches for %s\n", strings.Join(unknown, ","))
	}

	switch {
	case !healthy:
		reply(w, http.StatusInternalServerError, report.String()+"healthz check failed\n")
	case query.Has("verbose"):
		reply(w, http.StatusOK, report.String()+"healthz check passed\n")
	default:
		reply(w, http.StatusOK, "ok")
	}
}

func reply(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body) // A prober that has gone needs no answer.
}
