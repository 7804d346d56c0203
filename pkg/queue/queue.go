// Package queue is the work queue of Vane's controllers. That of [New] works by itself,
// wherever client-go's rate-limiting queue does.
//
// A queue holds keys, not events. A key is pending at most once, however often it
// is added, and is never with two workers at a time. A key added while a worker
// has it is handed out again after that worker calls Done.
package queue

import (
	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/observe/queuemetrics"
	"github.com/vane/vane/pkg/metrics"
)

func init() { queuemetrics.ServeFrom(metrics.Registry) }

// LowPriority is the priority of keys whose object hasn't changed: those of the
// initial list and of resyncs. It is -100, and the default priority is zero.
const LowPriority = keyqueue.LowPriority

// Queue is a work queue with delays, back-off and priorities, safe for concurrent use.
//
// Adding a key that is pending leaves one entry, with the earlier time and the
// higher priority. Higher priorities go first, and equal ones in the order in which
// they became ready. Only in the queue that a controller makes for itself do namespaces take turns.
type Queue[T comparable] interface {
	workqueue.TypedRateLimitingInterface[T]

	// AddWithOpts adds keys with a delay, back-off or priority.
	AddWithOpts(o AddOpts, keys ...T)
	// GetWithPriority is Get that also tells the priority that the key had.
	GetWithPriority() (key T, priority int, shutdown bool)
}

// AddOpts says when a key becomes ready, and how urgent it is then. Its fields are:
//
//   - After, a time.Duration, delays the key.
//   - RateLimited, a bool, counts a failure, and delays the key by its back-off, or by After
//     if that is set and shorter.
//   - Priority, an *int, is higher for more urgent keys. Nil means zero.
type AddOpts = keyqueue.AddOpts

// Opts configures a queue.
type Opts[T comparable] struct {
	// RateLimiter gives the back-off. By default a key waits 5 ms after its first
	// failure, and twice as long after each further one, up to 1000 s.
	RateLimiter workqueue.TypedRateLimiter[T]
	// MetricProvider, if set, gets the queue's metrics instead of metrics.Registry.
	MetricProvider workqueue.MetricsProvider
	// Log, if set, gets a line at verbosity 5 for each key that is handed out.
	Log logr.Logger
}

// Opt sets some of a queue's options.
type Opt[T comparable] func(*Opts[T])

// New returns an empty queue. It has no goroutine. Unless name is empty, it shows in
// the workqueue_* metrics under that name until it is shut down.
//
// As in client-go, a key that is added while it runs joins the line at Done, and Len counts
// the keys that a worker could take now. After ShutDown, Get still hands those out, while new
// and delayed keys are dropped. ShutDownWithDrain also waits until no worker has a key.
//
// So that unchanged objects don't starve, every tenth turn of the default priority goes to
// [LowPriority]. All other priorities hold strictly.
func New[T comparable](name string, opts ...Opt[T]) Queue[T] {
	var o Opts[T]
	for _, opt := range opts {
		opt(&o)
	}
	return keyqueue.New[T, struct{}](keyqueue.Options[T]{
		RateLimiter: o.RateLimiter, Meter: queuemetrics.Provided(name, o.MetricProvider), Log: o.Log, LikeClientGo: true,
	})
}
