package vane_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/internal/pki"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/certwatcher"
	certmetrics "github.com/vane/vane/pkg/certwatcher/metrics"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/metrics"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/webhook"
	"github.com/vane/vane/pkg/webhook/admission"
	admissionmetrics "github.com/vane/vane/pkg/webhook/admission/metrics"
	"github.com/vane/vane/pkg/webhook/conversion"
	conversionmetrics "github.com/vane/vane/pkg/webhook/conversion/metrics"
)

// assign sets an exported variable for the length of the test, which must not be parallel.
func assign[T any](t *testing.T, variable *T, value T) {
	before := *variable
	*variable = value
	t.Cleanup(func() { *variable = before })
}

func newManager(t *testing.T, options ctrl.Options) ctrl.Manager {
	t.Helper()
	mgr, err := ctrl.NewManager(testenv.Config(t), options)
	testenv.Must(t, err)
	return mgr
}

func run(t *testing.T, mgr ctrl.Manager) {
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(t.Context()) }()
	t.Cleanup(func() { testenv.Must(t, <-stopped) })
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func TestTheRegistryThatIsAssignedBeforeStartIsServed(t *testing.T) {
	for _, moment := range []string{"before NewManager", "after NewManager"} {
		t.Run(moment, func(t *testing.T) {
			assign(t, &metricsserver.DefaultBindAddress, loopback(testenv.FreePort()))
			own := prometheus.NewRegistry()
			promauto.With(own).NewGauge(prometheus.GaugeOpts{Name: "own", Help: "Ours."}).Set(7)
			if moment == "before NewManager" {
				assign[metrics.RegistererGatherer](t, &metrics.Registry, own)
			}
			mgr := newManager(t, ctrl.Options{})
			assign[metrics.RegistererGatherer](t, &metrics.Registry, own)
			run(t, mgr)

			var page []byte
			scraper := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
			testenv.Eventually(t, "a scrape of DefaultBindAddress", func() bool {
				response, err := scraper.Get("http://" + metricsserver.DefaultBindAddress + "/metrics")
				if err != nil {
					return false
				}
				defer response.Body.Close()
				page, err = io.ReadAll(response.Body)
				return err == nil
			})
			if want := "# HELP own Ours.\n# TYPE own gauge\nown 7\n"; string(page) != want {
				t.Errorf("served %.200q, want %q", page, want)
			}
		})
	}
}

func TestTheWebhookServerTakesThePortThatIsAssignedBeforeItsUse(t *testing.T) {
	ca, err := pki.NewCA("test", pki.ValidFor(time.Hour))
	testenv.Must(t, err)
	dir := t.TempDir()
	testenv.Must(t, ca.WriteFiles(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")))
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", CertDir: dir})
	mgr := newManager(t, ctrl.Options{WebhookServer: server, Metrics: metricsserver.Options{BindAddress: "0"}})
	testenv.Must(t, mgr.AddReadyzCheck("webhooks", mgr.GetWebhookServer().StartedChecker()))

	assign(t, &webhook.DefaultPort, testenv.FreePort())
	run(t, mgr)
	testenv.Eventually(t, "a handshake at DefaultPort", func() bool {
		conn, err := tls.Dial("tcp", loopback(webhook.DefaultPort), &tls.Config{InsecureSkipVerify: true})
		return err == nil && conn.Close() == nil
	})
}

func TestAnAssignedRootLoggerGetsTheLogs(t *testing.T) {
	var lines sync.Map
	assign(t, &log.Log, funcr.New(func(_, line string) { lines.Store(line, nil) }, funcr.Options{}))
	say := func(ctx context.Context, where string) { ctrl.LoggerFrom(ctx).Info("from " + where) }

	mgr := newManager(t, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	testenv.Must(t, ctrl.NewControllerManagedBy(mgr).For(&corev1.Namespace{}).Complete(
		reconcile.Func(func(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
			say(ctx, "a reconcile")
			return ctrl.Result{}, nil
		})))
	run(t, mgr)
	say(t.Context(), "a bare context")
	mgr.GetLogger().Info("from the manager")
	hook := &admission.Webhook{Handler: admission.HandlerFunc(func(ctx context.Context, _ admission.Request) admission.Response {
		say(ctx, "a webhook")
		return admission.Allowed("")
	})}
	hook.Handle(t.Context(), admission.Request{})

	for _, where := range []string{"a bare context", "the manager", "a webhook", "a reconcile"} {
		testenv.Eventually(t, "a line from "+where, func() (found bool) {
			for line := range lines.Range {
				found = found || strings.Contains(line.(string), "from "+where)
			}
			return found
		})
	}
}

// panicking is a converter of ConfigMaps.
type panicking struct{}

func (panicking) ConvertObject(context.Context, runtime.Object, runtime.Object) error {
	panic("in a conversion")
}

func panicInAConversion(t *testing.T) {
	scheme, converters := runtime.NewScheme(), conversion.NewRegistry()
	scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "test", Version: "v1", Kind: "Thing"}, &corev1.ConfigMap{})
	scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "test", Version: "v2", Kind: "Thing"}, &corev1.Secret{})
	testenv.Must(t, converters.RegisterConverter(schema.GroupKind{Group: "test", Kind: "Thing"}, panicking{}))
	review := `{"request": {"desiredAPIVersion": "test/v2", "objects": [{"apiVersion": "test/v1", "kind": "Thing"}]}}`
	conversion.NewWebhookHandler(scheme, converters).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(review)))
}

func TestTheExportedCountersAreThoseThatCount(t *testing.T) {
	hook := &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		panic("in a handler")
	})}
	failOnceEach := func() {
		hook.Handle(t.Context(), admission.Request{})
		panicInAConversion(t)
		if _, err := certwatcher.New(t.TempDir(), t.TempDir()); err == nil {
			t.Error("read a certificate from a directory")
		}
	}
	exported := func() map[string]float64 {
		return map[string]float64{
			"certwatcher_read_certificate_total":                 testutil.ToFloat64(certmetrics.ReadCertificateTotal),
			"certwatcher_read_certificate_errors_total":          testutil.ToFloat64(certmetrics.ReadCertificateErrors),
			"controller_runtime_webhook_panics_total":            testutil.ToFloat64(admissionmetrics.WebhookPanics),
			"controller_runtime_conversion_webhook_panics_total": testutil.ToFloat64(conversionmetrics.WebhookPanics),
		}
	}
	before := exported()
	failOnceEach()
	for name, count := range exported() {
		if served, _ := metrictest.Sum(t, name); count != before[name]+1 || served != count {
			t.Errorf("%s went from %v to %v, and the registry has %v", name, before[name], count, served)
		}
	}

	own := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "own"}, nil)
	assign(t, &certmetrics.ReadCertificateTotal, own.WithLabelValues())
	assign(t, &certmetrics.ReadCertificateErrors, own.WithLabelValues())
	assign(t, &admissionmetrics.WebhookPanics, own)
	assign(t, &conversionmetrics.WebhookPanics, own)
	if failOnceEach(); testutil.ToFloat64(own) != 4 {
		t.Errorf("a counter that was assigned to all four has %v", testutil.ToFloat64(own))
	}
}
