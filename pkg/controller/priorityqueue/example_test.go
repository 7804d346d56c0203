package priorityqueue_test

import (
	"fmt"

	"github.com/vane/vane/pkg/controller/priorityqueue"
)

func ExampleNew() {
	q := priorityqueue.New[string]("example")
	defer q.ShutDown()
	q.Add("routine")
	q.AddWithOpts(priorityqueue.AddOpts{Priority: new(10)}, "urgent")
	for range 2 {
		key, priority, _ := q.GetWithPriority()
		fmt.Println(key, priority)
		q.Done(key)
	}
	// Output:
	// urgent 10
	// routine 0
}
