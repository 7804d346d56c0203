package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/config"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/manager"
	metricsserver "github.com/vane/vane/pkg/metrics/server"
	"github.com/vane/vane/pkg/reconcile"
)

// The faults here need managers of their own, which come and go beside the operator. So the
// final measurement also shows what a stopped manager leaves behind.

// neighbour is such a manager.
type neighbour struct {
	manager.Manager
	stop func() error

	mu     sync.Mutex
	logged strings.Builder
}

func (s *soak) startNeighbour(ctx context.Context, options manager.Options, setUp func(manager.Manager) error) (_ *neighbour, err error) {
	n := &neighbour{}
	options.Metrics = metricsserver.Options{BindAddress: "0"}
	options.Controller = config.Controller{SkipNameValidation: new(true)}
	options.Logger = funcr.New(func(_, line string) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.logged.WriteString(line)
	}, funcr.Options{})
	if n.Manager, err = manager.New(s.config, options); err != nil {
		return nil, err
	}
	if err := setUp(n.Manager); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- n.Start(ctx) }()
	n.stop = sync.OnceValue(func() error {
		cancel()
		return <-stopped
	})
	return n, nil
}

func (n *neighbour) awaitLog(ctx context.Context, text string, times int) error {
	return eventually(ctx, fmt.Sprintf("the log line %q", text), patience, func() error {
		n.mu.Lock()
		defer n.mu.Unlock()
		if count := strings.Count(n.logged.String(), text); count != times {
			return fmt.Errorf("it came %d times, not %d", count, times)
		}
		return nil
	})
}

// withAccounts runs use while there are so many ServiceAccounts, a kind that the operator doesn't watch.
func (s *soak) withAccounts(ctx context.Context, count int, use func() error) (err error) {
	for i := 0; i < count && err == nil; i++ {
		err = s.changer.client.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: apart, GenerateName: "key-"}})
	}
	if err == nil {
		err = use()
	}
	return errors.Join(err, s.changer.client.DeleteAllOf(ctx, &corev1.ServiceAccount{}, client.InNamespace(apart)))
}

// spin has two controllers stamp one object, each its own annotation, until both are slowed.
func (s *soak) spin(ctx context.Context) error {
	return s.withAccounts(ctx, 1, func() error {
		n, err := s.startNeighbour(ctx, manager.Options{}, func(mgr manager.Manager) (err error) {
			for _, name := range []string{"left", "right"} {
				err = errors.Join(err, builder.ControllerManagedBy(mgr).Named(name).For(&corev1.ServiceAccount{}).
					Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
						account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name}}
						return reconcile.Result{}, mgr.GetClient().Patch(ctx, account, mergePatch(`{"metadata":{"annotations":{%q:%q}}}`, name, rand.Text()))
					})))
			}
			return err
		})
		if err != nil {
			return err
		}
		return errors.Join(n.awaitLog(ctx, "hot loop", 2), n.stop())
	})
}

// rollBack replaces two sharded replicas with one that isn't, while all keys keep running.
func (s *soak) rollBack(ctx context.Context) error {
	const keys = 16
	var running sync.Map
	var replicas []*neighbour
	deploy := func(sharded bool) (ran *atomic.Int64, err error) {
		ran = new(atomic.Int64)
		n, err := s.startNeighbour(ctx, manager.Options{
			LeaderElection: true, LeaderElectionID: "rollback", LeaderElectionNamespace: apart, LeaderElectionReleaseOnCancel: true,
			LeaseDuration: new(patience), RenewDeadline: new(patience / 2), RetryPeriod: new(200 * time.Millisecond),
		}, func(mgr manager.Manager) error {
			b := builder.ControllerManagedBy(mgr).Named("accounts").For(&corev1.ServiceAccount{})
			if sharded {
				b.Sharded()
			}
			return b.Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				if _, twice := running.LoadOrStore(req, true); twice {
					s.operator.fail(fmt.Errorf("two replicas ran %s at once", req))
				}
				defer running.Delete(req)
				ran.Add(1)
				return reconcile.Result{RequeueAfter: time.Millisecond}, pause(ctx, 10*time.Millisecond)
			}))
		})
		if err == nil {
			replicas = append(replicas, n)
		}
		return ran, err
	}
	goesOn := func(ran *atomic.Int64) error {
		before := ran.Load()
		return eventually(ctx, "a replica to work", patience, func() error {
			if ran.Load() < before+4*keys {
				return errors.New("it has not")
			}
			return nil
		})
	}
	err := s.withAccounts(ctx, keys, func() error {
		var ran [3]*atomic.Int64
		for i, sharded := range []bool{true, true, false} {
			var err error
			if ran[i], err = deploy(sharded); err == nil && sharded {
				err = goesOn(ran[i])
			}
			if err != nil {
				return err
			}
		}
		return errors.Join(replicas[2].awaitLog(ctx, "Standing by", 1),
			replicas[0].stop(), goesOn(ran[1]), replicas[1].stop(), goesOn(ran[2]))
	})
	for _, n := range replicas {
		err = errors.Join(err, n.stop())
	}
	return err
}

func optionalCRD() *apiextensionsv1.CustomResourceDefinition {
	return testapi.CRDInGroup("optional.vane.dev")
}

// unserve has the server stop serving the version of an optional kind, whose object stays.
func (s *soak) unserve(ctx context.Context) error {
	crd := optionalCRD()
	definition := &metav1.PartialObjectMetadata{ObjectMeta: crd.ObjectMeta}
	definition.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	serve := func(served bool) error {
		return s.changer.client.Patch(ctx, definition.DeepCopy(), client.RawPatch(types.JSONPatchType,
			fmt.Appendf(nil, `[{"op":"replace","path":"/spec/versions/0/served","value":%t}]`, served)))
	}
	w := &unstructured.Unstructured{}
	w.SetAPIVersion(crd.Spec.Group + "/v1")
	w.SetKind(crd.Spec.Names.Kind)
	w.SetNamespace(apart)
	w.SetName("stays")
	if err := client.IgnoreAlreadyExists(s.changer.client.Create(ctx, w.DeepCopy())); err != nil {
		return err
	}
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	n, err := s.startNeighbour(ctx, manager.Options{}, func(mgr manager.Manager) error {
		return builder.ControllerManagedBy(mgr).Named("optional").Watches(w, handler.Funcs{
			CreateFunc: func(context.Context, event.CreateEvent, queue) { mgr.GetLogger().Info("It exists") },
			DeleteFunc: func(context.Context, event.DeleteEvent, queue) {
				s.operator.fail(errors.New("a handler got the delete of an object that exists"))
			},
		}, builder.Optional).Complete(reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) { return reconcile.Result{}, nil }))
	})
	if err != nil {
		return err
	}
	return errors.Join(n.awaitLog(ctx, "It exists", 1), serve(false), n.awaitLog(ctx, "no longer served", 1),
		serve(true), n.awaitLog(ctx, "It exists", 2), n.stop())
}
