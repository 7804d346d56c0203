package faulttest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr/funcr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/replica"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/webhook"
)

// maxRestarts is how often an operator may exit after a fault, as its Pod could.
const maxRestarts = 3

// instance is one process of the operator, as it were: it lasts from Setup until it crashes or the run ends.
type instance struct {
	run  *run
	stop context.CancelFunc
	dead atomic.Bool // none of its requests reaches the server any more
	// slowed says that a key has been delayed as part of a hot loop since the last look.
	slowed atomic.Bool
	// writes is held for reading by each write or call that is on its way.
	writes sync.RWMutex

	mu          sync.Mutex
	started     <-chan struct{} // nil until Setup has returned
	controllers []*schedule.Controller
	host        replica.Host // nil until there is a manager
}

// keepOperatorRunning starts the operator, and again after each crash, until the run ends.
func (r *run) keepOperatorRunning() {
	defer func() {
		for _, client := range r.clients {
			instancesByClient.Delete(client)
		}
	}()
	for restarts := 0; ; restarts++ {
		ctx, stop := context.WithCancel(r.ctx)
		op := &instance{run: r, stop: stop}
		r.operator.Store(op)
		err := op.start(ctx)
		crashed := op.dead.Load()
		op.kill()
		// No write of this instance may land in the next.
		op.writes.Lock()
		r.activity.note()
		op.writes.Unlock()

		switch {
		case r.ctx.Err() != nil:
			return
		case r.down():
			select {
			case <-r.released.Done():
			case <-r.ctx.Done():
				return
			}
		case crashed:
		case r.injected() && restarts < maxRestarts:
			r.timeline.add(byOperator, "exits: %v", err)
		default:
			r.abort(err)
			return
		}
		r.timeline.add(byOperator, "starts again, with an empty cache")
	}
}

func (op *instance) kill() {
	op.dead.Store(true)
	op.stop()
}

func (op *instance) start(ctx context.Context) error {
	r := op.run
	mgr, err := manager.New(r.configFor(op), op.options())
	if err != nil {
		return fmt.Errorf("the manager could not be made: %w", err)
	}
	instancesByClient.Store(mgr.GetHTTPClient(), op)
	r.clients = append(r.clients, mgr.GetHTTPClient())
	op.mu.Lock()
	op.host = mgr.GetControllerOptions().Hooks
	op.mu.Unlock()
	if err := r.Setup(mgr); err != nil {
		return fmt.Errorf("the Scenario's Setup failed: %w", err)
	}
	op.mu.Lock()
	op.started = mgr.Elected()
	op.mu.Unlock()
	return fmt.Errorf("the manager stopped: %w", cmp.Or(mgr.Start(ctx), errors.New("its BaseContext has ended")))
}

func (op *instance) options() manager.Options {
	o := op.run.Options
	o.Metrics.BindAddress, o.InspectBindAddress = "0", "0"
	o.WebhookServer = unservedWebhooks{webhook.NewServer(webhook.Options{})}
	o.Controller.SkipNameValidation = new(true)
	if o.Logger.GetSink() == nil {
		// Not logr.Discard, which the manager takes for no logger.
		o.Logger = funcr.New(func(string, string) {}, funcr.Options{}).V(1)
	}
	if o.MapperProvider == nil {
		o.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return op.run.server.mapper, nil }
	}
	o.Cache.DefaultNamespaces = op.run.movedHome(o.Cache.DefaultNamespaces)
	o.Cache.ByObject = maps.Clone(o.Cache.ByObject)
	for obj, by := range o.Cache.ByObject {
		by.Namespaces = op.run.movedHome(by.Namespaces)
		o.Cache.ByObject[obj] = by
	}
	base := o.BaseContext
	if base == nil {
		base = context.Background
	}
	o.BaseContext = func() context.Context { return schedule.WithObserver(base(), op) }
	return o
}

// movedHome returns a cache's namespaces, with the run's in place of the one that the operator watches.
func (r *run) movedHome(namespaces map[string]cache.Config) map[string]cache.Config {
	moved := maps.Clone(namespaces)
	if config, ok := moved[r.home()]; ok && r.home() != "" {
		delete(moved, r.home())
		moved[r.namespace] = config
	}
	return moved
}

// unservedWebhooks takes registrations, and opens no port.
type unservedWebhooks struct{ webhook.Server }

func (unservedWebhooks) Start(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func (op *instance) informers() []*informer.Informer {
	op.mu.Lock()
	defer op.mu.Unlock()
	if op.host == nil {
		return nil
	}
	return op.host.Cluster().Informers()
}

// running returns the controllers, and whether all have started.
func (op *instance) running() ([]*schedule.Controller, bool) {
	op.mu.Lock()
	defer op.mu.Unlock()
	select {
	case <-op.started:
		return slices.Clone(op.controllers), op.host.Starting().Load() == 0 && !op.dead.Load()
	default:
		return nil, false
	}
}

// Observe implements [schedule.Observer].
func (op *instance) Observe(c schedule.Controller) schedule.ControllerObserver {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.controllers = append(op.controllers, &c)
	return controllerObserver{op, &c}
}

// controllerObserver notes a controller's kind, and puts its errors and hot loops on the timeline.
type controllerObserver struct {
	instance   *instance
	controller *schedule.Controller
}

func (controllerObserver) Woke(schedule.Name, schedule.Cause)           {}
func (controllerObserver) Filtered(*schedule.Source, change.Event, int) {}

func (o controllerObserver) Began(key schedule.Name, _ time.Time) {
	r := o.instance.run
	r.mu.Lock()
	step := r.step
	r.mu.Unlock()
	if step > 0 {
		r.rest.reconciled(o.controller.Name, key)
	}
}

func (o controllerObserver) SourceStarting(w *schedule.Source) {
	if r := o.instance.run; w.Name == "For" {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.primaries[w.Kind.GroupKind()] = true
	}
}

func (o controllerObserver) Slowed(schedule.Name, time.Duration) {
	o.instance.slowed.Store(true)
}

func (o controllerObserver) Looping(key schedule.Name, loop schedule.Loop) {
	state := "is"
	if loop.Suspected {
		state = "may be"
	}
	o.instance.run.timeline.add(byOperator, "%s %q %s in a hot loop: it keeps rewriting %s of %s %q",
		o.controller.Name, key.Name, state, cmp.Or(strings.Join(loop.Paths, ", "), "all"), loop.Kind.Kind, loop.Object.Name)
}

func (o controllerObserver) Finished(r schedule.Report) {
	if r.Err == nil || o.instance.dead.Load() {
		return
	}
	fate := "fails"
	if !r.Retried {
		fate = "fails, and won't be retried"
	}
	o.instance.run.timeline.add(byOperator, "reconcile of %s %q %s: %v", o.controller.Name, r.Key.Name, fate, r.Err)
}

func (controllerObserver) Dropped(schedule.Name) {}
func (controllerObserver) ClusterRemoved(string) {}

func (o controllerObserver) Stopped() {
	op := o.instance
	op.mu.Lock()
	defer op.mu.Unlock()
	op.controllers = slices.DeleteFunc(op.controllers, func(c *schedule.Controller) bool { return c == o.controller })
}
