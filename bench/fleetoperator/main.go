// The operator of many clusters, which reads each of their Pods once. It is written for Vane,
// and becomes the peer by a change of its import prefix and the loss of vane.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/bench/internal/meter"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/metrics"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
)

// clusters is one controller for the Pods of many clusters.
type clusters struct {
	add func(name string, config *rest.Config) error
	// remove is nil where a cluster can't leave.
	remove func(name string)
}

var newClusters = (*operator).watchEachCluster

type operator struct {
	settings protocol.Settings
	progress *meter.Progress
	visitor  atomic.Pointer[visitor]

	clusters clusters // set by start
}

// visitor is a cluster that stays until its Pods have been reconciled.
type visitor struct {
	name     string
	progress *meter.Progress
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "fleetoperator:", err)
		os.Exit(1)
	}
}

func run() error {
	m, err := meter.New(os.Stdin, os.Stdout)
	if err != nil {
		return err
	}
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	o := &operator{settings: m.Settings, progress: meter.NewProgress(m.Settings.Keys)}
	return m.Serve(o.do)
}

func (o *operator) do(ctx context.Context, req protocol.Request) (float64, error) {
	switch req.Op {
	case protocol.Start:
		began := meter.CPUTime()
		err := o.start(ctx)
		return float64(meter.CPUTime() - began), err
	case protocol.Await:
		return 0, o.progress.Await(req.Count)
	case protocol.Visit:
		return 0, o.visit(req.Member)
	case protocol.Series:
		families, err := metrics.Registry.Gather()
		series := 0
		for _, family := range families {
			series += len(family.GetMetric())
		}
		return float64(series), err
	}
	return 0, fmt.Errorf("unknown operation %q", req.Op)
}

// start returns when each Pod of each member has been reconciled. The manager runs until the process ends.
func (o *operator) start(ctx context.Context) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	if o.clusters, err = newClusters(o, mgr); err != nil {
		return err
	}
	pods := 0
	for _, member := range o.settings.Members {
		if err := o.add(member); err != nil {
			return err
		}
		pods += len(o.podsOf(member))
	}
	go func() { o.progress.Fail(errors.Join(errors.New("the manager stopped"), mgr.Start(ctx))) }()
	return o.progress.Await(pods)
}

func (o *operator) add(member protocol.Member) error {
	config, err := clientcmd.BuildConfigFromFlags("", member.Kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1 // as from GetConfig
	return o.clusters.add(member.Name, config)
}

func (o *operator) visit(member protocol.Member) error {
	if o.clusters.remove == nil {
		return errors.New("this contender can't remove a cluster")
	}
	pods := o.podsOf(member)
	v := &visitor{member.Name, meter.NewProgress(pods)}
	o.visitor.Store(v)
	if err := o.add(member); err != nil {
		return err
	}
	defer o.clusters.remove(member.Name)
	return v.progress.Await(len(pods))
}

func namespaceOf(member string) string {
	namespace, _, _ := strings.Cut(member, "/")
	return namespace
}

func (o *operator) podsOf(member protocol.Member) []types.NamespacedName {
	namespace := namespaceOf(member.Name)
	return slices.DeleteFunc(slices.Clone(o.settings.Keys), func(key types.NamespacedName) bool { return key.Namespace != namespace })
}

// seeOwnPods gives a member one watch of all namespaces, as a real cluster has, which brings only its own Pods.
func seeOwnPods(member string, options *cluster.Options) {
	options.Cache.DefaultFieldSelector = fields.OneTermEqualSelector("metadata.namespace", namespaceOf(member))
}

// read is the work of a reconcile: one Get.
func (o *operator) read(ctx context.Context, member string, c client.Reader, key types.NamespacedName) (ctrl.Result, error) {
	progress := o.progress
	if v := o.visitor.Load(); v != nil && v.name == member {
		progress = v.progress
	}
	var pod corev1.Pod
	if err := c.Get(ctx, key, &pod); err != nil {
		progress.Fail(fmt.Errorf("reading %s in %s: %w", key, member, err))
		return ctrl.Result{}, err
	}
	progress.Saw(key, pod.ResourceVersion)
	return ctrl.Result{}, nil
}
