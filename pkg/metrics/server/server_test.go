package server_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/rest"
	hooks "k8s.io/client-go/tools/metrics"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/metrics/server"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	testenv.Main(m)
}

var must = testenv.Must

// testName is a key in the context that serve starts a server with.
type testName struct{}

// serve runs a server for the length of the test, and returns its address.
func serve(t *testing.T, opts server.Options) string {
	t.Helper()
	opts.BindAddress = "127.0.0.1:0"
	s, err := server.NewServer(opts, nil, nil)
	must(t, err)
	done := make(chan error)
	go func() { done <- s.Start(context.WithValue(t.Context(), testName{}, t.Name())) }()
	t.Cleanup(func() { must(t, <-done) })
	address := s.(interface{ GetBindAddr() string }).GetBindAddr
	testenv.Eventually(t, "the server listens", func() bool { return address() != "" })
	return address()
}

type answer struct {
	status int
	header http.Header
	body   string
	tls    *tls.ConnectionState
}

func get(t *testing.T, url string) answer {
	t.Helper()
	// The tests look at the certificate themselves.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: true, DisableKeepAlives: true}
	resp, err := (&http.Client{Transport: transport}).Get(url)
	must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	return answer{resp.StatusCode, resp.Header, string(body), resp.TLS}
}

func TestServesRuntimeAndUsersOwnWorkQueueMetrics(t *testing.T) {
	queue := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[string]{Name: "mine"})
	defer queue.ShutDown()
	queue.Add("x")

	body := get(t, "http://"+serve(t, server.Options{})+"/metrics").body
	for _, want := range []string{
		"go_goroutines ", "go_sched_latencies_seconds_count ", "process_cpu_seconds_total ",
		`workqueue_adds_total{controller="mine",name="mine"}`, `workqueue_depth{controller="mine",name="mine",priority=""}`,
	} {
		if !strings.Contains(body, want) {
			t.Errorf("no %s", want)
		}
	}
}

func TestRequestsHaveTheValuesOfTheServersContext(t *testing.T) {
	tell := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Context().Value(testName{})) })
	address := serve(t, server.Options{ExtraHandlers: map[string]http.Handler{"/name": tell}})
	if got := get(t, "http://"+address+"/name").body; got != t.Name() {
		t.Errorf("got %q", got)
	}
}

type otherLibrary struct{ atomic.Int32 }

func (o *otherLibrary) Increment(context.Context, string, string, string) { o.Add(1) }

func TestRequestsAreCountedAfterAnotherLibraryTookTheHook(t *testing.T) {
	var other otherLibrary
	hooks.RequestResult = &other
	address := serve(t, server.Options{})
	hooks.RequestResult.Increment(t.Context(), "200", "GET", address)

	want := `rest_client_requests_total{code="200",host="` + address + `",method="GET"} 1`
	if !strings.Contains(get(t, "http://"+address+"/metrics").body, want) || other.Load() != 1 {
		t.Errorf("want %s, and one call of the other library's hook (got %d)", want, other.Load())
	}
}

func TestFilterWrapsEveryHandlerAndOptionsApply(t *testing.T) {
	var listened atomic.Bool
	opts := server.Options{
		ExtraHandlers: map[string]http.Handler{"/extra": http.RedirectHandler("/", http.StatusTeapot)},
		HandlerOpts:   []func(*promhttp.HandlerOpts){func(o *promhttp.HandlerOpts) { o.ProcessStartTime = time.Unix(7, 0) }},
		FilterProvider: func(*rest.Config, *http.Client) (server.Filter, error) {
			return func(_ logr.Logger, next http.Handler) (http.Handler, error) {
				return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
					w.Header().Set("Filtered", "yes")
					next.ServeHTTP(w, req)
				}), nil
			}, nil
		},
	}
	opts.ListenConfig.Control = func(string, string, syscall.RawConn) error { listened.Store(true); return nil }
	base := "http://" + serve(t, opts)

	if a := get(t, base+"/metrics"); a.header.Get("Filtered") != "yes" || a.header.Get("Process-Start-Time-Unix") != "7" {
		t.Errorf("/metrics: %v", a.header)
	}
	if a := get(t, base+"/extra"); a.header.Get("Filtered") != "yes" || a.status != http.StatusTeapot {
		t.Errorf("/extra: %d %v", a.status, a.header)
	}
	if !listened.Load() {
		t.Error("ListenConfig was not used")
	}
}

func issue(t *testing.T, host string) *pki.Pair {
	t.Helper()
	ca, err := pki.NewCA("test", pki.ValidFor(time.Hour))
	must(t, err)
	pair, err := ca.IssueServing([]string{host}, pki.ValidFor(time.Hour))
	must(t, err)
	return pair
}

func TestCertificateComesFromTLSOptsOrFilesOrIsSelfSigned(t *testing.T) {
	servedFor := func(address, host string) bool {
		return get(t, "https://"+address+"/metrics").tls.PeerCertificates[0].VerifyHostname(host) == nil
	}
	dir := t.TempDir()
	opts := server.Options{SecureServing: true, CertDir: dir, CertName: "cert.pem", KeyName: "key.pem"}
	if !servedFor(serve(t, opts), "localhost") {
		t.Error("no self-signed certificate without files")
	}

	write := func(host string) {
		must(t, issue(t, host).WriteFiles(filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")))
	}
	write("first")
	address := serve(t, opts)
	if !servedFor(address, "first") {
		t.Error("the files are not served")
	}
	write("second")
	testenv.Eventually(t, "the new files are served", func() bool { return servedFor(address, "second") })

	own := issue(t, "own").TLS()
	opts.TLSOpts = append(opts.TLSOpts, func(c *tls.Config) {
		c.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &own, nil }
	})
	if !servedFor(serve(t, opts), "own") {
		t.Error("GetCertificate does not come first")
	}
}

func TestTLSOptsCanTurnOffHTTP2(t *testing.T) {
	for want, tlsOpts := range map[string][]func(*tls.Config){
		"h2":       nil,
		"http/1.1": {func(c *tls.Config) { c.NextProtos = []string{"http/1.1"} }},
	} {
		a := get(t, "https://"+serve(t, server.Options{SecureServing: true, CertDir: t.TempDir(), TLSOpts: tlsOpts})+"/metrics")
		if a.status != http.StatusOK || a.tls.NegotiatedProtocol != want {
			t.Errorf("got %d over %s, want 200 over %s", a.status, a.tls.NegotiatedProtocol, want)
		}
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	garbage := t.TempDir()
	for _, name := range []string{"tls.crt", "tls.key"} {
		must(t, os.WriteFile(filepath.Join(garbage, name), []byte("garbage"), 0o600))
	}
	const loopback = "127.0.0.1:0"
	for want, opts := range map[string]server.Options{
		"BindAddress must look like": {BindAddress: "8080"},
		"that path is taken":         {BindAddress: loopback, ExtraHandlers: map[string]http.Handler{"/metrics": http.NotFoundHandler()}},
		`handler for "extra"`:        {BindAddress: loopback, ExtraHandlers: map[string]http.Handler{"extra": http.NotFoundHandler()}},
		"nil handler":                {BindAddress: loopback, ExtraHandlers: map[string]http.Handler{"/extra": nil}},
		"tls.crt":                    {BindAddress: loopback, SecureServing: true, CertDir: garbage},
		"no filter today": {BindAddress: loopback, FilterProvider: func(*rest.Config, *http.Client) (server.Filter, error) {
			return nil, errors.New("no filter today")
		}},
	} {
		over, cancel := context.WithCancel(t.Context())
		cancel()
		s, err := server.NewServer(opts, nil, nil)
		if err == nil {
			err = s.Start(over)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if s, err := server.NewServer(server.Options{BindAddress: "0"}, nil, nil); s != nil || err != nil {
		t.Errorf(`with the address "0": got %v, %v`, s, err)
	}
}
