package controller

import (
	"context"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/vane/vane/internal/control/link"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/observe/lazylog"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/pkg/reconcile"
)

// ReconcileIDFromContext returns the ID that marks the log lines of the reconcile
// that ctx belongs to, or "" outside of one.
var ReconcileIDFromContext = func(ctx context.Context) types.UID {
	if run := hooks.RunFrom(ctx); run != nil {
		return run.ID()
	}
	return ""
}

// runContext is the context of one reconcile, in one allocation. Its logger is
// made when first asked for: that costs more than all else that surrounds a reconcile.
type runContext[request comparable] struct {
	context.Context
	controller *controller[request]
	key        request
	run        hooks.Run
	tracking   tracking[request]

	mu       sync.Mutex
	causes   []schedule.Cause // until the reconcile has been reported
	children trackedRun
	words    *causeWords // nil until the logger is asked for
	logger   any         // a logr.Logger with those words, boxed once

	once       sync.Once
	identified logr.Logger // has all but the causes
}

// loggerOnly has a value for logr's context key, which is unexported, and no other.
var loggerOnly = logr.NewContext(context.Background(), logr.Discard())

func (c *runContext[request]) Value(key any) any {
	if key == (hooks.RunKey{}) {
		return &c.run
	}
	if key == (link.ContextKey{}) {
		return nil // A source or its handler may have started this controller.
	}
	if loggerOnly.Value(key) == nil {
		return c.Context.Value(key)
	}
	c.once.Do(func() {
		c.identified = c.controller.options.LogConstructor(new(c.key)).WithValues("reconcileID", c.run.ID())
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.words == nil {
		var cluster string
		if c.controller.clusters != nil { // nameOf would print a key of the program's own type
			cluster = nameOf(c.key).Cluster
		}
		c.words = inWords(cluster, c.causes, maxLoggedCauses)
	}
	if c.logger == nil {
		c.logger = lazylog.With(c.identified, "causes", c.words.strings)
	}
	return c.logger
}

// dropCauses lets go of the events' objects, since a goroutine may keep the context for good.
// A logger that it has taken before keeps them until its first line.
func (c *runContext[request]) dropCauses() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.causes, c.logger = nil, nil
	if c.words != nil {
		c.words = c.words.withoutObjects()
	}
}

func defaultLogConstructor[request comparable](name string, root logr.Logger) func(*request) logr.Logger {
	if root.GetSink() == nil {
		root = log.Log
	}
	root = root.WithValues("controller", name)
	return func(key *request) logr.Logger {
		if req, ok := any(key).(*reconcile.Request); ok && req != nil {
			return root.WithValues("object", klog.KRef(req.Namespace, req.Name), "namespace", req.Namespace, "name", req.Name)
		}
		return root
	}
}
