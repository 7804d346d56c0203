package fleet_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace/noop"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/metrics"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// newInspectedRig also returns a function that waits until the inspector's overview is as described.
func newInspectedRig(t *testing.T, options fleet.Options) (*rig, func(what string, holds func(api.Overview) bool)) {
	address := fmt.Sprint("127.0.0.1:", testenv.FreePort())
	r := newReplica(t, testenv.Namespace(t), options, manager.Options{InspectBindAddress: address})
	browser := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return r, func(what string, holds func(api.Overview) bool) {
		t.Helper()
		testenv.Eventually(t, what, func() bool {
			resp, err := browser.Get("http://" + address + api.Root + "overview")
			if err != nil {
				return false
			}
			defer resp.Body.Close()
			var o api.Overview
			return json.NewDecoder(resp.Body).Decode(&o) == nil && holds(o)
		})
	}
}

// seriesWith returns the names of the metrics that have a series with one of the labels' values.
func seriesWith(t *testing.T, values ...string) (names []string) {
	families, err := metrics.Registry.Gather()
	testenv.Must(t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			for _, label := range m.GetLabel() {
				if slices.Contains(values, label.GetValue()) {
					names = append(names, family.GetName())
				}
			}
		}
	}
	return slices.Compact(names)
}

func TestARemovedClusterLeavesNoSeriesAndNoHistory(t *testing.T) {
	t.Parallel()
	r, awaitOverview := newInspectedRig(t, fleet.Options{})
	leaving, neighbor, network := r.name+"/leaving", r.name+"/neighbor", newRelay(t, testenv.Config(t))
	host := strings.TrimPrefix(network.Config.Host, "https://")
	r.create(r.admin(testenv.Config(t)), r.configMap("a", "1"))
	testenv.Must(t, errors.Join(r.Add(leaving, network.Config), r.Add(neighbor, testenv.Config(t))))
	testenv.Must(t, r.controller().Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		return r.APIReader().Get(ctx, req.NamespacedName, &corev1.Secret{})
	})))
	r.start()
	awaitOverview("a failing key in each cluster", func(o api.Overview) bool {
		return len(o.Attention) == 2 && o.Attention[0].Cluster == leaving && o.Attention[1].Cluster == neighbor
	})
	network.set(resetting)
	awaitOverview("the reason for the outage", func(o api.Overview) bool { return strings.Contains(o.Clusters[0].Error, "can't be reached") })
	for _, name := range []string{"rest_client_requests_total", "vane_cache_objects", "vane_fleet_cluster_ready", "vane_fleet_reconcile_total"} {
		if got := seriesWith(t, leaving, host); !slices.Contains(got, name) {
			t.Fatalf("the cluster's metrics lack %s: %q", name, got)
		}
	}

	r.Remove(leaving)
	r.Remove(neighbor)
	awaitOverview("an empty inspector", func(o api.Overview) bool {
		return len(o.Clusters)+len(o.Kinds)+len(o.Attention)+o.History.Entries+o.History.Bytes == 0
	})
	testenv.Eventually(t, "the series to go", func() bool { return len(seriesWith(t, leaving, neighbor, host)) == 0 })
	if _, series := metrictest.Sum(t, "rest_client_requests_total", "host="+strings.TrimPrefix(testenv.Config(t).Host, "https://")); series == 0 {
		t.Error("a cluster has taken the series of the manager's host along")
	}
}

func TestTheInspectorSaysWhyASecretIsRefused(t *testing.T) {
	t.Parallel()
	namespace := testenv.Namespace(t)
	r, awaitOverview := newInspectedRig(t, fleet.Options{Secrets: &fleet.Secrets{Namespaces: []string{namespace}}})
	home, err := client.New(testenv.Config(t), client.Options{})
	testenv.Must(t, err)
	secrets := secretsRig{r, home}
	good := kubeconfigOf(t, testenv.Config(t))
	secret := secrets.ofCluster("a", "-kubeconfig", good+"    tokenFile: /token\n")
	secret.Namespace = namespace
	r.create(secrets.home, secret)
	r.start()
	awaitError := func(text string) {
		t.Helper()
		awaitOverview("the error "+text, func(o api.Overview) bool {
			return len(o.Clusters) == 1 && o.Clusters[0].Name == namespace+"/a" && strings.Contains(o.Clusters[0].Error, text)
		})
	}
	awaitError("its tokenFile names a local file")
	secrets.setValue(secret, good)
	secrets.setValue(secret, good+"    exec: {command: login}\n")
	awaitError("goes on with its last kubeconfig")
	testenv.Must(t, secrets.home.Delete(t.Context(), secret))
	awaitOverview("no cluster", func(o api.Overview) bool { return len(o.Clusters) == 0 })
}

func TestAHotLoopNamesTheClusterThatItRewrites(t *testing.T) {
	t.Parallel()
	r, awaitOverview := newInspectedRig(t, fleet.Options{})
	r.create(r.join("eu", testenv.Config(t)), r.configMap("a", "1"))
	var runs atomic.Int64
	testenv.Must(t, r.controller().Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		patch := `{"data":{"value":"` + strconv.FormatInt(runs.Add(1), 10) + `."}}`
		return r.Client().Patch(ctx, r.configMap(req.Name, ""), client.RawPatch(types.MergePatchType, []byte(patch)))
	})))
	r.start()
	awaitOverview("the loop", func(o api.Overview) bool {
		return len(o.Attention) == 1 && o.Attention[0].Loop != nil && o.Attention[0].Loop.Rewrites.Cluster == "eu" && o.Clusters[0].Keys[api.Looping] == 1
	})
}

func TestLogsAndSpansSayWhatCrossesClusters(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	defer otel.SetTracerProvider(noop.NewTracerProvider())

	r := newRig(t, fleet.Options{})
	admin := r.join("eu", testenv.Config(t))
	inManagers := source.Kind[client.Object](r.mgr.GetCache(), &corev1.Secret{}, &handler.EnqueueRequestForObject{})
	testenv.Must(t, r.controller().WatchesRawSource(inManagers).Complete(r.recording(func(ctx context.Context, req reconcile.Request) error {
		log.FromContext(ctx).Info("Working")
		return client.IgnoreNotFound(r.APIReader().Get(ctx, req.NamespacedName, &corev1.Service{}))
	})))
	stop := r.start()
	r.create(admin, r.configMap("first", "1"))
	r.awaitRuns("eu/first", 1)
	r.create(admin, r.configMap("own", "1"), r.secret("shared", "1"))
	r.awaitRuns("eu/own", 1)
	r.awaitRuns("eu/shared", 1)
	stop()

	for _, cause := range []string{"ConfigMap " + r.namespace + "/own in cluster eu", "Secret " + r.namespace + "/shared in the manager's cluster"} {
		if len(r.logged(`"cluster"="eu"`, cause)) == 0 {
			t.Errorf("no log line has %q", cause)
		}
		if !slices.ContainsFunc(spans.Ended(), func(s sdktrace.ReadOnlySpan) bool {
			return slices.ContainsFunc(s.Attributes(), func(a attribute.KeyValue) bool {
				return a.Key == "vane.causes" && strings.Contains(strings.Join(a.Value.AsStringSlice(), " "), cause)
			})
		}) {
			t.Errorf("no span has %q", cause)
		}
	}
	for _, name := range []string{"reconcile " + r.name, "get Service"} {
		if !slices.ContainsFunc(spans.Ended(), func(s sdktrace.ReadOnlySpan) bool {
			return s.Name() == name && slices.Contains(s.Attributes(), attribute.String("vane.cluster", "eu"))
		}) {
			t.Errorf("no span %q names the cluster", name)
		}
	}
}
