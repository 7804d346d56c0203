package healthz_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/vane/vane/pkg/healthz"
)

func TestHandlerAnswersLikeKubernetes(t *testing.T) {
	mixed := &healthz.Handler{Checks: map[string]healthz.Checker{
		"ping":     healthz.Ping,
		"database": func(*http.Request) error { return errors.New("no route") },
	}}
	for _, c := range []struct {
		handler *healthz.Handler
		target  string
		status  int
		body    string
	}{
		{&healthz.Handler{}, "/", 200, "ok"},
		{&healthz.Handler{}, "/ping", 200, "ok"},
		{&healthz.Handler{}, "/?verbose", 200, "[+]ping ok\nhealthz check passed\n"},
		{mixed, "/", 500, "[-]database failed: reason withheld\n[+]ping ok\nhealthz check failed\n"},
		{mixed, "/ping/", 200, "ok"},
		{mixed, "/database", 500, "internal server error: no route\n"},
		{mixed, "/ping/more", 404, "404 page not found\n"},
		{mixed, "/?exclude=database", 200, "ok"},
		{mixed, "/?verbose&exclude=z&exclude=database&exclude=y", 200, "[+]database excluded: ok\n[+]ping ok\n" +
			`warn: some health checks cannot be excluded: no matches for "y","z"` + "\nhealthz check passed\n"},
	} {
		w := httptest.NewRecorder()
		c.handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, c.target, nil))
		if w.Code != c.status || w.Body.String() != c.body {
			t.Errorf("%s: got %d %q, want %d %q", c.target, w.Code, w.Body, c.status, c.body)
		}
	}
}
