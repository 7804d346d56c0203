// The operator of Shards, which reads a Secret for each or keeps its children. It is
// written for Vane, and becomes the peer by a change of its import prefix and the loss of vane.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/desired"
	"github.com/vane/vane/bench/internal/meter"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/config"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
)

// job is one way to do a [protocol.Job].
type job struct {
	// configure changes the manager's options, and watch adds the controller's other sources. Either may be nil.
	configure func(*ctrl.Options)
	watch     func(context.Context, ctrl.Manager, *builder.Builder) error
	reconcile func(context.Context, *api.Shard) error
}

var jobs = map[protocol.Job]func(*operator) job{
	protocol.ReadSecret:   (*operator).watchAllSecrets,
	protocol.KeepChildren: (*operator).ownChildren,
}

type operator struct {
	settings  protocol.Settings
	scheme    *runtime.Scheme
	job       job
	progress  *meter.Progress
	activity  meter.Activity
	checksums checksums

	client client.Client // set by start
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "shardoperator:", err)
		os.Exit(1)
	}
}

func run() error {
	m, err := meter.New(os.Stdin, os.Stdout)
	if err != nil {
		return err
	}
	newJob, ok := jobs[m.Settings.Job]
	if !ok {
		return fmt.Errorf("unknown job %q", m.Settings.Job)
	}
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	keys := m.Settings.Keys
	o := &operator{settings: m.Settings, scheme: runtime.NewScheme(), progress: meter.NewProgress(keys), checksums: newChecksums(keys)}
	if err := desired.AddToScheme(o.scheme); err != nil {
		return err
	}
	o.job = newJob(o)
	return m.Serve(o.do)
}

func (o *operator) do(ctx context.Context, req protocol.Request) (float64, error) {
	switch req.Op {
	case protocol.Start:
		if err := o.start(ctx); err != nil {
			return 0, err
		}
		err := o.progress.Await(len(o.settings.Keys))
		return float64(meter.CPUTime()), err
	case protocol.Await:
		err := o.progress.Await(req.Count)
		return float64(meter.CPUTime()), err
	case protocol.Digest:
		return o.checksums.sum(), nil
	}
	return o.activity.Do(req)
}

// start starts the manager, which runs until the process ends.
func (o *operator) start(ctx context.Context) error {
	restConfig, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	restConfig.Wrap(o.activity.CountRequests)
	options := ctrl.Options{
		Scheme:     o.scheme,
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{MaxConcurrentReconciles: protocol.ShardWorkers},
	}
	if o.job.configure != nil {
		o.job.configure(&options)
	}
	mgr, err := ctrl.NewManager(restConfig, options)
	if err != nil {
		return err
	}
	o.client = mgr.GetClient()

	b := ctrl.NewControllerManagedBy(mgr).For(&api.Shard{})
	if o.job.watch != nil {
		if err := o.job.watch(ctx, mgr, b); err != nil {
			return err
		}
	}
	if err := b.Complete(o); err != nil {
		return err
	}
	go func() { o.progress.Fail(errors.Join(errors.New("the manager stopped"), mgr.Start(ctx))) }()
	return nil
}

// Reconcile does the job for one Shard.
func (o *operator) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	o.activity.BeginReconcile()
	defer o.activity.EndReconcile()
	var shard api.Shard
	err := o.client.Get(ctx, req.NamespacedName, &shard)
	if err == nil {
		err = o.job.reconcile(ctx, &shard)
	}
	// A cache that lags behind the operator's own writes causes these two, and a retry ends them.
	if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) {
		o.progress.Fail(fmt.Errorf("reconciling %s: %w", req, err))
	}
	return ctrl.Result{}, err
}
