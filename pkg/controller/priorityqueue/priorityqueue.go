// Package priorityqueue has package queue's types under controller-runtime's names, and a queue
// that behaves like controller-runtime's.
package priorityqueue

import (
	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/observe/queuemetrics"
	"github.com/vane/vane/pkg/queue"
)

type (
	// PriorityQueue is [queue.Queue].
	PriorityQueue[T comparable] = queue.Queue[T]
	// AddOpts is [queue.AddOpts].
	AddOpts = queue.AddOpts
	// Opts is [queue.Opts].
	Opts[T comparable] = queue.Opts[T]
	// Opt is [queue.Opt].
	Opt[T comparable] = queue.Opt[T]
)

// New returns an empty queue. It differs from that of [queue.New] in three ways:
//
//   - A key never goes before one of a higher priority that a worker could take.
//   - A key that is added while it runs takes its place in line at once, and Len counts it.
//     Others pass it until it is done.
//   - After ShutDown, Get hands out nothing. ShutDownWithDrain is the same, and doesn't wait.
func New[T comparable](name string, opts ...Opt[T]) PriorityQueue[T] {
	var o Opts[T]
	for _, opt := range opts {
		opt(&o)
	}
	return keyqueue.New[T, struct{}](keyqueue.Options[T]{
		RateLimiter: o.RateLimiter, Meter: queuemetrics.Provided(name, o.MetricProvider), Log: o.Log, StrictPriorities: true,
	})
}
