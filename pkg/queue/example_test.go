package queue_test

import (
	"fmt"

	"github.com/vane/vane/pkg/queue"
)

func Example() {
	q := queue.New[string]("example")
	q.AddWithOpts(queue.AddOpts{Priority: new(queue.LowPriority)}, "unchanged")
	q.Add("edited")
	q.Add("edited")
	q.ShutDown()

	for key, shutdown := q.Get(); !shutdown; key, shutdown = q.Get() {
		fmt.Println(key)
		q.Done(key)
	}
	// Output:
	// edited
	// unchanged
}
