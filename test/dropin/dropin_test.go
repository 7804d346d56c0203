// Package dropin_test uses Vane under both of its import paths. This module's go.mod has the replace line.
package dropin_test

import (
	"context"
	"errors"
	"flag"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-logr/logr/funcr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vane/vane"
	"github.com/vane/vane/internal/testing/testenv"
	vanelog "github.com/vane/vane/pkg/log"
	vaneserver "github.com/vane/vane/pkg/metrics/server"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// assign sets a variable for the length of the test.
func assign[T any](t *testing.T, variable *T, value T) {
	before := *variable
	*variable = value
	t.Cleanup(func() { *variable = before })
}

func TestAnAssignedLoggerIsUsed(t *testing.T) {
	var got string
	assign(t, &log.Log, funcr.New(func(_, line string) { got = line }, funcr.Options{}))
	vanelog.FromContext(t.Context()).Info("hello")
	if !strings.Contains(got, "hello") {
		t.Errorf("the assigned logger got %q", got)
	}
}

func TestAnAssignedFunctionIsSeenUnderTheOtherPath(t *testing.T) {
	want := errors.New("no cluster")
	assign(t, &ctrl.GetConfig, func() (*rest.Config, error) { return nil, want })
	if _, err := vane.GetConfig(); !errors.Is(err, want) {
		t.Errorf("got %v, want the assigned function's error", err)
	}
}

func TestAnAssignedRegistryIsServedAtTheAssignedAddress(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewGauge(prometheus.GaugeOpts{Name: "in_my_registry"}))
	assign[metrics.RegistererGatherer](t, &metrics.Registry, registry)
	const address = "127.0.0.1:0"
	assign(t, &server.DefaultBindAddress, address)
	if vaneserver.DefaultBindAddress != address { // or the server would listen beyond loopback
		t.Fatalf("Vane's default address is %q", vaneserver.DefaultBindAddress)
	}

	s, err := vaneserver.NewServer(vaneserver.Options{}, nil, nil)
	testenv.Must(t, err)
	ended := make(chan error, 1)
	go func() { ended <- s.Start(t.Context()) }()
	t.Cleanup(func() { testenv.Must(t, <-ended) })
	bound := s.(interface{ GetBindAddr() string })
	testenv.Eventually(t, "the server listens", func() bool { return bound.GetBindAddr() != "" })

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+bound.GetBindAddr()+"/metrics", nil)
	testenv.Must(t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	var page strings.Builder
	testenv.Must(t, response.Write(&page))
	if !strings.Contains(page.String(), "in_my_registry") {
		t.Errorf("the assigned registry is not served:\n%s", &page)
	}
}

// addLabeller is a dependency's code, which knows only controller-runtime.
func addLabeller(mgr ctrl.Manager, readBack chan<- string) error {
	c := mgr.GetClient()
	label := func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		var cm, again corev1.ConfigMap
		if err := c.Get(ctx, request.NamespacedName, &cm); err != nil || cm.Labels != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		cm.Labels = map[string]string{"seen": "yes"}
		err := errors.Join(c.Update(ctx, &cm), c.Get(ctx, request.NamespacedName, &again))
		readBack <- again.Labels["seen"]
		return ctrl.Result{}, err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(reconcile.Func(label))
}

func TestADependencyRunsInVanesManagerAndReadsItsOwnWrite(t *testing.T) {
	namespace := testenv.Namespace(t)
	var options vane.Options
	options.Metrics.BindAddress = "0"
	options.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	mgr, err := vane.NewManager(testenv.Config(t), options)
	testenv.Must(t, err)
	readBack := make(chan string, 1)
	testenv.Must(t, addLabeller(mgr, readBack))
	testenv.Must(t, mgr.GetClient().Create(t.Context(), &corev1.ConfigMap{ObjectMeta: ctrl.ObjectMeta{Namespace: namespace, Name: "a"}}))

	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(t.Context()) }()
	select {
	case err := <-ended:
		t.Fatalf("the manager ended: %v", err)
	case label := <-readBack:
		t.Cleanup(func() { testenv.Must(t, <-ended) })
		if label != "yes" {
			t.Errorf("read the label %q after writing it", label)
		}
	}
}

// With the real controller-runtime in a binary, the flag has to reach it through $KUBECONFIG.
func TestTheKubeconfigFlagDoesNotTakeTheDropinForASecondLibrary(t *testing.T) {
	t.Setenv("KUBECONFIG", "untouched")
	flags := flag.NewFlagSet("operator", flag.ContinueOnError)
	config.RegisterFlags(flags)
	testenv.Must(t, flags.Parse([]string{"--kubeconfig", "mine"}))
	t.Cleanup(func() { testenv.Must(t, flags.Set("kubeconfig", "")) })
	if got := os.Getenv("KUBECONFIG"); got != "untouched" {
		t.Errorf("$KUBECONFIG became %q", got)
	}
}

func TestGoDocShowsVanesComments(t *testing.T) {
	for name, want := range map[string]string{
		"GetConfig":  "GetConfig finds the cluster",
		"Options":    "github.com/vane/vane/pkg/manager.Options",
		"LoggerInto": "returns a context that carries a logger",
	} {
		out, err := exec.CommandContext(t.Context(), "go", "doc", "sigs.k8s.io/controller-runtime", name).CombinedOutput()
		if err != nil || !strings.Contains(string(out), want) {
			t.Errorf("go doc of %s lacks %q: %v\n%s", name, want, err, out)
		}
	}
}
