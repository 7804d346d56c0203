package fleet

import (
	"io"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testenv"
)

// thinLine is a server whose answer to a probe comes behind a list, which takes a minute.
type thinLine struct{ list io.ReadCloser }

func (l thinLine) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Path != "/version" {
		return &http.Response{StatusCode: http.StatusOK, Body: l.list}, nil
	}
	select {
	case <-time.After(time.Minute):
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}

func TestAClusterIsNotSilentWhileAListArrives(t *testing.T) {
	for arriving, wantSilent := range map[time.Duration]bool{time.Minute: false, 30 * time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			list, server := io.Pipe()
			c, err := newConnection(&rest.Config{Host: "http://edge", Transport: thinLine{list}})
			testenv.Must(t, err)
			h := newHealth(c, &url.URL{Scheme: "http", Host: "edge", Path: "/"}, defaultTimeout, logr.Discard())
			defer h.noteSlowCall()()
			req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://edge/api/v1/pods", nil)
			testenv.Must(t, err)
			response, err := c.RoundTrip(req) //nolint:bodyclose // It is closed below.
			testenv.Must(t, err)
			defer response.Body.Close()
			go func() { _, _ = io.Copy(io.Discard, response.Body) }()
			go func() {
				for range arriving / time.Second {
					time.Sleep(time.Second)
					_, _ = server.Write([]byte(" "))
				}
			}()
			defer time.Sleep(time.Minute)

			if err := h.probe(t.Context(), probePatience); (err != nil) != wantSilent {
				t.Errorf("with bytes that arrive for %s, the probe has returned %v", arriving, err)
			}
		})
	}
}
