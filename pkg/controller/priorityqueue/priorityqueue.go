// Package priorityqueue gives package queue the names that controller-runtime has for it.
package priorityqueue

import "github.com/vane/vane/pkg/queue"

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

// New is [queue.New].
func New[T comparable](name string, opts ...Opt[T]) PriorityQueue[T] {
	return queue.New(name, opts...)
}
