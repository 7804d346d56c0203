package inspector

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vane/vane/internal/observe/inspector/api"
)

//go:embed page
var page embed.FS

const (
	defaultLimit = 50
	maxLimit     = 1000
)

// With Trusted Types required and none allowed, the browser refuses to turn any string into markup.
var headers = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "no-referrer",
	"X-Content-Type-Options":       "nosniff",
	"Cache-Control":                "no-store",
}

// The machine's own table of types may be wrong, and a browser then refuses the file.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// Handler serves the page and the API, to requests that name a loopback host.
func (in *Inspector) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", servePage)
	mux.Handle("GET "+api.Root+"overview", endpoint(func(*http.Request) (api.Overview, error) { return in.overview(), nil }))
	mux.Handle("GET "+api.Root+"kinds", endpoint(func(req *http.Request) ([]api.CachedKind, error) { return in.kinds(clusterOf(req), true), nil }))
	mux.Handle("GET "+api.Root+"controller", endpoint(in.serveController))
	mux.Handle("GET "+api.Root+"keys", endpoint(in.serveKeys))
	mux.Handle("GET "+api.Root+"timeline", endpoint(in.serveTimeline))
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		if !namesLoopback(req.Host) {
			fail(w, errorWithStatus(http.StatusForbidden, "the inspector answers only to localhost and loopback addresses"))
			return
		}
		mux.ServeHTTP(w, req)
	})
}

func servePage(w http.ResponseWriter, req *http.Request) {
	name := req.URL.Path
	if name == "/" {
		name = "/index.html"
	}
	content, err := page.ReadFile("page" + name)
	if err != nil {
		fail(w, errorWithStatus(http.StatusNotFound, "the inspector has nothing at this path; its API is at %s", api.Root))
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	_, _ = w.Write(content) // it fails only if the browser has gone
}

// httpError is a request's fault, with the status to answer it with.
type httpError struct {
	error
	status int
}

func errorWithStatus(status int, format string, args ...any) error {
	return httpError{fmt.Errorf(format, args...), status}
}

func endpoint[T any](answer func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if body, err := answer(req); err != nil {
			fail(w, err)
		} else {
			reply(w, http.StatusOK, body)
		}
	}
}

func fail(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	if r, ok := errors.AsType[httpError](err); ok {
		status = r.status
	}
	reply(w, status, api.Failure{Message: err.Error()})
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}

func limitOf(req *http.Request) (int, error) {
	text := req.FormValue("limit")
	if text == "" {
		return defaultLimit, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 || limit > maxLimit {
		return 0, errorWithStatus(http.StatusBadRequest, "the limit must be from 1 to %d, not %q", maxLimit, text)
	}
	return limit, nil
}

// clusterOf returns nil if the request names no cluster. An empty parameter names the manager's.
func clusterOf(req *http.Request) *string {
	if query := req.URL.Query(); query.Has("cluster") {
		return new(query.Get("cluster"))
	}
	return nil
}

func (in *Inspector) serveController(req *http.Request) (api.Controller, error) {
	name := req.FormValue("name")
	if c := in.controllerNamed(name); c != nil {
		return c.summary(time.Now(), chartSamples, func(keyState) {}), nil
	}
	return api.Controller{}, errorWithStatus(http.StatusNotFound, "no controller named %q is running", name)
}

func (in *Inspector) serveKeys(req *http.Request) (api.Keys, error) {
	limit, err := limitOf(req)
	if err != nil {
		return api.Keys{}, err
	}
	state := api.State(req.FormValue("state"))
	if state != "" && !slices.Contains(api.States, state) {
		return api.Keys{}, errorWithStatus(http.StatusBadRequest, "the state must be one of %v, not %q", api.States, state)
	}
	return in.search(req.Context(), keyQuery{controller: req.FormValue("controller"), cluster: clusterOf(req), state: state, text: req.FormValue("q"), limit: limit}), nil
}

func (in *Inspector) serveTimeline(req *http.Request) (api.Timeline, error) {
	line, err := in.findTimeline(req)
	if err == nil && line.Total == 0 && len(line.Keys) == 0 {
		// The history and the queue are read one after the other, so a key's first run may have slipped between.
		return in.findTimeline(req)
	}
	return line, err
}

func (in *Inspector) findTimeline(req *http.Request) (api.Timeline, error) {
	limit, err := limitOf(req)
	if err != nil {
		return api.Timeline{}, err
	}
	before, err := strconv.ParseUint(cmp.Or(req.FormValue("before"), "0"), 10, 64)
	if err != nil {
		return api.Timeline{}, errorWithStatus(http.StatusBadRequest, "before must be the number of an entry, not %q", req.FormValue("before"))
	}
	kind, name, t := req.FormValue("kind"), req.FormValue("name"), target{controller: req.FormValue("controller")}
	if name == "" || (kind == "") == (t.controller == "") {
		return api.Timeline{}, errorWithStatus(http.StatusBadRequest, "a timeline needs a name, and either a kind or a controller")
	}
	entries := in.history.snapshot()
	if kind != "" {
		if t, err = in.resolve(req.Context(), kind, entries); err != nil {
			return api.Timeline{}, err
		}
	}
	t.key.Namespace, t.key.Name = req.FormValue("namespace"), name
	others, err := t.locate(clusterOf(req), in.placesOf(t, entries))
	if err != nil {
		return api.Timeline{}, err
	}
	line := in.timeline(t, entries, before, limit)
	line.OtherClusters = others
	return line, nil
}

// Loopback returns the address to listen on, which it makes sure is a loopback one.
// An address without a host, such as ":8082", means 127.0.0.1.
func Loopback(address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("%q is no address with a port, such as \":8082\"", address)
	case host == "" || strings.EqualFold(host, "localhost"):
		// No resolver gets a say in what localhost is.
		return net.JoinHostPort("127.0.0.1", port), nil
	case !isLoopback(host):
		return "", fmt.Errorf("%q is not a loopback address. The inspector has no authentication, so use \":%s\" and kubectl port-forward", address, port)
	}
	return net.JoinHostPort(host, port), nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// namesLoopback reports whether a Host header does. Any other name may be that of a
// web site which has made it resolve to this machine. A forwarded port may be any.
func namesLoopback(header string) bool {
	host, _, err := net.SplitHostPort(header)
	if err != nil {
		host, _, err = net.SplitHostPort(header + ":80")
	}
	return err == nil && isLoopback(host)
}
