package manager_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/healthz"
	"github.com/vane/vane/pkg/manager"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
)

func TestProbesPprofAndMetricsAreServedOnAStandby(t *testing.T) {
	ns := testenv.Namespace(t)
	leader := newManager(t, testenv.Config(t), electing(ns))
	start(t, leader)
	await(t, "the leader", leader.Elected())

	probes, pprof, metrics := freeAddress(), freeAddress(), freeAddress()
	opts := electing(ns)
	opts.HealthProbeBindAddress, opts.PprofBindAddress, opts.Metrics.BindAddress = probes, pprof, metrics
	opts.LivenessEndpointName, opts.ReadinessEndpointName = "health", "/health/ready/"
	m := newManager(t, testenv.Config(t), opts)
	must(t, m.AddHealthzCheck("ping", healthz.Ping))
	must(t, m.AddReadyzCheck("database", func(*http.Request) error { return errors.New("no route") }))
	must(t, m.AddMetricsServerExtraHandler("/extra", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "more") })))
	start(t, m)
	testenv.Eventually(t, "metrics are served", func() bool { status, _ := get(metrics, "/metrics"); return status != 0 })

	for _, c := range []struct {
		address, path string
		status        int
		part          string
	}{
		{probes, "/health", 200, "ok"},
		{probes, "/health/ping", 200, "ok"},
		{probes, "/health/ready", 500, "[-]database failed"},
		{probes, "/health/ready/database", 500, "no route"},
		{probes, "/healthz", 404, "not found"},
		{pprof, "/debug/pprof/goroutine?debug=1", 200, "goroutine profile"},
		{metrics, "/metrics", 200, `rest_client_requests_total{code="201"`},
		{metrics, "/extra", 200, "more"},
		{metrics, "/debug/pprof/", 404, "not found"},
	} {
		if status, body := get(c.address, c.path); status != c.status || !strings.Contains(body, c.part) {
			t.Errorf("%s: got %d %.200q, want %d with %q", c.path, status, body, c.status, c.part)
		}
	}
}

func TestAddressInUseIsReportedAndHoldsNoOther(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	probes := freeAddress()

	_, err = manager.New(testenv.Config(t), manager.Options{
		HealthProbeBindAddress: probes, PprofBindAddress: taken.Addr().String(), Metrics: metricsserver.Options{BindAddress: "0"},
	})
	wantError(t, err, "PprofBindAddress")

	m := newManager(t, testenv.Config(t), manager.Options{HealthProbeBindAddress: probes, Metrics: metricsserver.Options{BindAddress: taken.Addr().String()}})
	wantError(t, start(t, m).wait(t), "metrics server: listen")
}

func TestServerLetsRequestsFinishUntilItsShutdownTimeout(t *testing.T) {
	for name, c := range map[string]struct {
		timeout *time.Duration
		status  int
	}{"no limit": {nil, http.StatusOK}, "a short limit": {new(time.Millisecond), 0}} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			entered, stopping := make(chan struct{}), make(chan struct{})
			server := &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
				close(entered)
				<-stopping
				if c.timeout != nil {
					<-req.Context().Done()
				}
			})}
			server.RegisterOnShutdown(func() { close(stopping) })
			run := start(t, &manager.Server{Server: server, Listener: listener, ShutdownTimeout: c.timeout})
			go func() {
				<-entered
				run.cancel()
			}()
			if status, body := get(listener.Addr().String(), "/"); status != c.status {
				t.Errorf("got %d %s, want %d", status, body, c.status)
			}
			must(t, run.wait(t))
		})
	}
}
