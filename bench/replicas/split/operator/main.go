// The operator whose replicas divide the Pods. It has one sharded controller with default
// options, whose reconciler does one Get. It keeps nothing for a key, so all growth is Vane's.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/bench/internal/meter"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/pkg/metrics"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
)

type operator struct {
	settings protocol.Replica
	traffic  traffic
	mgr      ctrl.Manager // set by join

	mu         sync.Mutex
	journal    *bufio.Writer
	reconciles int
}

func main() {
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	m, err := meter.New(os.Stdin, os.Stdout)
	if err != nil {
		log.Fatal(err)
	}
	journal, err := os.OpenFile(m.Settings.Replica.Journal, os.O_WRONLY, 0)
	if err != nil {
		log.Fatal(err)
	}
	o := &operator{settings: m.Settings.Replica, journal: bufio.NewWriter(journal)}
	if err := m.Serve(o.do); err != nil {
		log.Fatal(err)
	}
}

func (o *operator) do(_ context.Context, req protocol.Request) (float64, error) {
	switch req.Op {
	case protocol.Join:
		return 0, o.join()
	case protocol.Leads:
		select {
		case <-o.mgr.Elected():
			return 1, nil
		default:
			return 0, nil
		}
	case protocol.Reconciles:
		o.mu.Lock()
		defer o.mu.Unlock()
		return float64(o.reconciles), o.journal.Flush()
	case protocol.Received:
		return float64(o.traffic.received.Load()), nil
	case protocol.Inflated:
		return float64(o.traffic.inflated.Load()), nil
	case protocol.EndWatch:
		return 0, o.traffic.endWatch()
	case protocol.Cached:
		return podMetric("vane_cache_objects")
	case protocol.ServerReads:
		return podMetric("vane_cache_server_reads_total")
	}
	return 0, fmt.Errorf("unknown operation %q", req.Op)
}

// join starts the manager. The process ends when that does.
func (o *operator) join() error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	o.traffic.count(config)
	lease := o.settings.LeaseDuration
	if o.mgr, err = ctrl.NewManager(config, ctrl.Options{
		Metrics:          metricsserver.Options{BindAddress: "0"},
		ShardByNamespace: o.settings.ShardByNamespace,
		LeaderElection:   true, LeaderElectionNamespace: "default", LeaderElectionID: o.settings.ElectionID, LeaderElectionReleaseOnCancel: true,
		// These are the defaults' proportions.
		LeaseDuration: &lease, RenewDeadline: new(lease * 10 / 15), RetryPeriod: new(lease * 2 / 15),
	}); err != nil {
		return err
	}
	if err := ctrl.NewControllerManagedBy(o.mgr).For(&corev1.Pod{}).Sharded().Complete(o); err != nil {
		return err
	}
	go func() {
		if err := o.mgr.Start(ctrl.SetupSignalHandler()); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}()
	return nil
}

// Reconcile reads the Pod, and notes that in the journal.
func (o *operator) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var pod corev1.Pod
	if err := o.mgr.GetClient().Get(ctx, req.NamespacedName, &pod); err != nil {
		if ctx.Err() == nil {
			log.Fatal(err) // no Pod is ever deleted
		}
		return ctrl.Result{}, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.reconciles++
	_, err := fmt.Fprintln(o.journal, pod.Namespace, pod.Name, pod.ResourceVersion, time.Now().UnixNano())
	return ctrl.Result{}, err
}

// podMetric returns the sum of a metric's series for Pods.
func podMetric(name string) (sum float64, _ error) {
	families, err := metrics.Registry.Gather()
	for _, family := range families {
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				if family.GetName() == name && label.GetName() == "kind" && label.GetValue() == "Pod" {
					sum += series.GetGauge().GetValue() + series.GetCounter().GetValue()
				}
			}
		}
	}
	return sum, err
}
