// The operator of which the benchmark runs several replicas. It is written for Vane, and
// becomes the peer by a change of its import prefix alone. It prints a word for each
// thing that the benchmark times.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/bench/replicas/script"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/config"
	"github.com/vane/vane/pkg/controller"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

func main() {
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(mode, electionID, lease string) error {
	leaseDuration, err := time.ParseDuration(lease)
	if err != nil {
		return err
	}
	ctrl.SetLogger(logr.Discard())
	warmup := map[string]*bool{script.Cold: new(false), script.Warm: new(true)}[mode]
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Metrics:        metricsserver.Options{BindAddress: "0"},
		Controller:     config.Controller{EnableWarmup: warmup},
		LeaderElection: true, LeaderElectionNamespace: "default", LeaderElectionID: electionID, LeaderElectionReleaseOnCancel: true,
		// These are the defaults' proportions.
		LeaseDuration: &leaseDuration, RenewDeadline: new(leaseDuration * 10 / 15), RetryPeriod: new(leaseDuration * 2 / 15),
	})
	if err != nil {
		return err
	}
	b := ctrl.NewControllerManagedBy(mgr).For(&corev1.Pod{})
	if mode == script.Sharded {
		err = shareWork(mgr, b)
	} else {
		err = b.Complete(writeOnce(mgr.GetClient()))
	}
	if err != nil {
		return err
	}
	go func() {
		<-mgr.Elected()
		fmt.Println(script.Elected)
	}()
	if err := mgr.Add(readiness{mgr}); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

// readiness tells when the caches are full that a standby fills by itself, if any.
type readiness struct{ mgr ctrl.Manager }

func (readiness) NeedLeaderElection() bool { return false }

func (r readiness) Start(ctx context.Context) error {
	time.Sleep(500 * time.Millisecond) // for a warm-up to begin
	if r.mgr.GetCache().WaitForCacheSync(ctx) {
		fmt.Println(script.Ready)
	}
	return nil
}

// writeOnce reads each Pod and changes the first, so that a successor has a write to wait for.
func writeOnce(c client.Client) reconcile.Func {
	var began atomic.Bool
	return func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		var pod corev1.Pod
		if err := c.Get(ctx, req.NamespacedName, &pod); err != nil || began.Swap(true) {
			return ctrl.Result{}, err
		}
		fmt.Println(script.Reconciled)
		patch := `{"metadata":{"annotations":{"bench.vane.example/process":"` + strconv.Itoa(os.Getpid()) + `"}}}`
		if err := c.Patch(ctx, &pod, client.RawPatch(types.MergePatchType, []byte(patch))); err != nil {
			log.Fatal(err)
		}
		fmt.Println(script.Wrote)
		return ctrl.Result{}, nil
	}
}

// shareWork adds a sharded controller. It queues the keys on its input, and from the
// first of those on it waits in each reconcile. It prints every key that it has done.
func shareWork(mgr ctrl.Manager, b *builder.Builder) error {
	sharder, ok := any(b).(interface{ Sharded() *builder.Builder })
	if !ok {
		return errors.New("this library has no sharding")
	}
	var timed atomic.Bool
	input := source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
		go func() {
			for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
				timed.Store(true)
				var req ctrl.Request
				if _, err := fmt.Sscan(lines.Text(), &req.Namespace, &req.Name); err != nil {
					log.Fatal(err)
				}
				queue.Add(req)
			}
		}()
		return nil
	})
	return sharder.Sharded().WatchesRawSource(input).WithOptions(controller.Options{MaxConcurrentReconciles: script.Workers}).
		Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			if err := mgr.GetClient().Get(ctx, req.NamespacedName, &corev1.Pod{}); err != nil {
				return ctrl.Result{}, err
			}
			word := script.Saw
			if timed.Load() {
				word = script.Did
				time.Sleep(script.Wait)
			}
			_, err := fmt.Println(word, req.Namespace, req.Name)
			return ctrl.Result{}, err
		}))
}
