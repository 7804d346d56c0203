package controller

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/pkg/metrics"
)

const controllerLabel, clusterLabel = "controller", "cluster"

// outcome is how a reconcile has ended.
type outcome int

const (
	succeeded outcome = iota
	failed
	requeued
	requeuedAfter
)

var resultLabels = [...]string{succeeded: "success", failed: "error", requeued: "requeue", requeuedAfter: "requeue_after"}

var (
	reconcilesTotal = counter("controller_runtime_reconcile_total", "Reconciles, by how they ended.", "result")
	errorsTotal     = counter("controller_runtime_reconcile_errors_total", "Reconciles that failed.")
	terminalTotal   = counter("controller_runtime_terminal_reconcile_errors_total", "Reconciles that failed and asked not to be retried.")
	panicsTotal     = counter("controller_runtime_reconcile_panics_total", "Reconciles that panicked.")
	timeoutsTotal   = counter("controller_runtime_reconcile_timeouts_total", "Reconciles that outlasted ReconciliationTimeout.")
	maxWorkers      = gauge("controller_runtime_max_concurrent_reconciles", "Workers that the controller has.")
	activeWorkers   = gauge("controller_runtime_active_workers", "Workers that are reconciling.")
	reconcileTime   = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "controller_runtime_reconcile_time_seconds",
		Help: "Seconds that a reconcile took.",
		// Dashboards select these bounds by value.
		Buckets: []float64{
			0.005, 0.01, 0.025,
			0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45,
			0.5, 0.6, 0.7, 0.8, 0.9,
			1, 1.25, 1.5, 1.75,
			2, 2.5, 3, 3.5, 4, 4.5,
			5, 6, 7, 8, 9,
			10, 15, 20, 25,
			30, 40, 50, 60,
		},
		NativeHistogramBucketFactor:     1.1,
		NativeHistogramMaxBucketNumber:  160,
		NativeHistogramMinResetDuration: time.Hour,
	}, []string{controllerLabel})

	hotLoopsTotal = counter("vane_controller_hot_loops_total", "Keys that were found to keep waking themselves, and were slowed.")
	delayedTotal  = counter("vane_controller_delayed_events_total", "Events that didn't wake their key at once.", "reason")
	causesTotal   = counter("vane_controller_reconcile_causes_total", "Causes of reconciles. One reconcile may have several.", "cause")

	clusterReconcilesTotal = counter("vane_fleet_reconcile_total", "Reconciles in one cluster of a fleet, by how they ended.", clusterLabel, "result")
	clusterSecondsTotal    = counter("vane_fleet_reconcile_seconds_total", "Seconds that workers have spent on one cluster of a fleet.", clusterLabel)

	allMetrics = []*prometheus.MetricVec{
		reconcilesTotal.MetricVec, errorsTotal.MetricVec, terminalTotal.MetricVec, panicsTotal.MetricVec, timeoutsTotal.MetricVec,
		maxWorkers.MetricVec, activeWorkers.MetricVec, reconcileTime.MetricVec, hotLoopsTotal.MetricVec, delayedTotal.MetricVec,
		causesTotal.MetricVec, clusterReconcilesTotal.MetricVec, clusterSecondsTotal.MetricVec,
	}
)

func init() {
	for _, m := range allMetrics {
		metrics.Registry.MustRegister(m)
	}
}

func counter(name, help string, extraLabels ...string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{controllerLabel}, extraLabels...))
}

func gauge(name, help string) *prometheus.GaugeVec {
	return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{controllerLabel})
}

// controllerMetrics are one controller's series, looked up once.
type controllerMetrics struct {
	outcomes                           [len(resultLabels)]prometheus.Counter
	errors, terminal, panics, timeouts prometheus.Counter
	hotLoops, echoes, damped, checked  prometheus.Counter
	active                             prometheus.Gauge
	seconds                            prometheus.Observer
	causes                             map[schedule.Trigger]prometheus.Counter
}

func newMetrics(name string, workers int) *controllerMetrics {
	maxWorkers.WithLabelValues(name).Set(float64(workers))
	causes := map[schedule.Trigger]prometheus.Counter{}
	for _, trigger := range schedule.Triggers {
		causes[trigger] = causesTotal.WithLabelValues(name, string(trigger))
	}
	var outcomes [len(resultLabels)]prometheus.Counter
	for i, result := range resultLabels {
		outcomes[i] = reconcilesTotal.WithLabelValues(name, result)
	}
	return &controllerMetrics{
		causes:   causes,
		outcomes: outcomes,
		errors:   errorsTotal.WithLabelValues(name),
		terminal: terminalTotal.WithLabelValues(name),
		panics:   panicsTotal.WithLabelValues(name),
		timeouts: timeoutsTotal.WithLabelValues(name),
		hotLoops: hotLoopsTotal.WithLabelValues(name),
		echoes:   delayedTotal.WithLabelValues(name, "backoff"),
		damped:   delayedTotal.WithLabelValues(name, "hot_loop"),
		checked:  delayedTotal.WithLabelValues(name, "loop_check"),
		active:   activeWorkers.WithLabelValues(name),
		seconds:  reconcileTime.WithLabelValues(name),
	}
}

func (m *controllerMetrics) count(causes []schedule.Cause) {
	for i := range causes {
		m.causes[causes[i].Trigger].Add(float64(1 + causes[i].Others))
	}
}

// countInCluster makes a cluster's series only when they are needed, since there may be thousands.
func countInCluster(name, cluster string, how outcome, took time.Duration) {
	clusterReconcilesTotal.WithLabelValues(name, cluster, resultLabels[how]).Inc()
	clusterSecondsTotal.WithLabelValues(name, cluster).Add(took.Seconds())
}

func deleteClusterMetrics(name, cluster string) {
	for _, result := range resultLabels {
		clusterReconcilesTotal.DeleteLabelValues(name, cluster, result)
	}
	clusterSecondsTotal.DeleteLabelValues(name, cluster)
}

func deleteMetrics(name string) {
	for _, m := range allMetrics {
		m.DeletePartialMatch(prometheus.Labels{controllerLabel: name})
	}
}
