package vane_test

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/metrics"
	"github.com/vane/vane/pkg/reconcile"
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	testenv.Main(m)
}

var (
	// A Desc shows its name and labels only as text.
	descText = regexp.MustCompile(`^Desc{fqName: "(\w+)",.* constLabels: {(.*)}, variableLabels: {(.*)}}$`)
	tableRow = regexp.MustCompile("(?m)^\\| `(\\w+_\\w+)` \\|([^|]*)\\|")
	label    = regexp.MustCompile(`(\w+)(?:="[^"]*")?`)
)

func labelsIn(text string) (names []string) {
	for _, found := range label.FindAllStringSubmatch(text, -1) {
		names = append(names, found[1])
	}
	slices.Sort(names)
	return names
}

func TestTheReferenceListsEveryMetricWithItsLabels(t *testing.T) {
	metrics.RegisterRESTClientMetrics(metrics.MetricRequestLatency, metrics.MetricRateLimiterLatency, metrics.MetricDNSResolutionLatency,
		metrics.MetricRequestSize, metrics.MetricResponseSize, metrics.MetricRequestRetry)
	runShardedController(t)

	descs := make(chan *prometheus.Desc)
	go func() {
		defer close(descs)
		metrics.Registry.(prometheus.Collector).Describe(descs)
	}()
	registered := map[string][]string{}
	for desc := range descs {
		if parts := descText.FindStringSubmatch(desc.String()); parts == nil {
			t.Errorf("can't read %s", desc)
		} else if name := parts[1]; !strings.HasPrefix(name, "go_") && !strings.HasPrefix(name, "process_") {
			registered[name] = labelsIn(parts[2] + "," + parts[3])
		}
	}

	page, err := os.ReadFile("docs/reference/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	documented := map[string][]string{}
	for _, row := range tableRow.FindAllStringSubmatch(string(page), -1) {
		documented[row[1]] = labelsIn(row[2])
	}
	if diff := cmp.Diff(registered, documented); diff != "" {
		t.Errorf("the metrics differ (-registered +docs/reference/metrics.md):\n%s", diff)
	}
}

// runShardedController brings about the metrics that are registered only while an operator runs.
func runShardedController(t *testing.T) {
	options := ctrl.Options{LeaderElection: true, LeaderElectionNamespace: testenv.Namespace(t), LeaderElectionID: "metrics"}
	options.Metrics.BindAddress = "0"
	mgr := newManager(t, options)
	idle := reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) { return ctrl.Result{}, nil })
	if err := ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).Sharded().Complete(idle); err != nil {
		t.Fatal(err)
	}
	run(t, mgr)
	testenv.Eventually(t, "the controller to hold slots", func() bool {
		slots, _ := metrictest.Sum(t, "vane_shard_slots")
		return slots > 0
	})
}
