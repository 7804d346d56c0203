package queue_test

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/internal/observe/queuemetrics"
	"github.com/vane/vane/internal/testing/metrictest"
	"github.com/vane/vane/pkg/queue"
)

func TestMetricsDescribeTheQueue(t *testing.T) {
	queues := map[string]func(name string) workqueue.TypedRateLimitingInterface[string]{
		"own": func(name string) workqueue.TypedRateLimitingInterface[string] { return queue.New[string](name) },
		"provided": func(name string) workqueue.TypedRateLimitingInterface[string] {
			return queue.New(name, func(o *queue.Opts[string]) { o.MetricProvider = queuemetrics.Provider })
		},
		"client-go": func(name string) workqueue.TypedRateLimitingInterface[string] {
			return workqueue.NewTypedRateLimitingQueueWithConfig(workqueue.DefaultTypedItemBasedRateLimiter[string](),
				workqueue.TypedRateLimitingQueueConfig[string]{Name: name, MetricsProvider: queuemetrics.Provider})
		},
	}
	for kind, newQueue := range queues {
		name := kind + time.Now().String() // a provider's series outlive their queue
		t.Run(kind, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				q := newQueue(name)
				defer q.ShutDown()
				for _, key := range []string{"done", "stuck1", "stuck2", "waiting", "waiting"} {
					q.Add(key)
				}
				q.AddAfter("later", time.Hour)
				key, _ := q.Get()
				q.Done(key)
				q.Get()
				q.Get()
				time.Sleep(3 * time.Second)
				synctest.Wait()
				for metric, want := range map[string]float64{
					"depth": 1, "adds_total": 4, "retries_total": 1, "queue_duration_seconds": 3, "work_duration_seconds": 1,
					"unfinished_work_seconds": 6, "longest_running_processor_seconds": 3,
				} {
					metrictest.Expect(t, want, "workqueue_"+metric, "name="+name, "controller="+name)
				}
			})
		})
	}
}

func TestQueuesOfOneNameShareSeriesUntilTheLastEnds(t *testing.T) {
	first, second := queue.New[int]("twins"), queue.New[int]("twins")
	first.Add(1)
	second.AddWithOpts(low, 1, 2)
	metrictest.Expect(t, 1, "workqueue_depth", "name=twins", "priority=0")
	metrictest.Expect(t, 2, "workqueue_depth", "name=twins", "priority=-100")
	first.ShutDown()
	metrictest.Expect(t, 3, "workqueue_adds_total", "name=twins")
	second.ShutDown()
	if _, series := metrictest.Sum(t, "workqueue_adds_total", "name=twins"); series != 0 {
		t.Error("the series outlived its queues")
	}
}

func TestPriorityLabelIsBounded(t *testing.T) {
	q := queue.New[int]("many")
	defer q.ShutDown()
	for i := range 1000 {
		q.AddWithOpts(queue.AddOpts{Priority: &i}, i)
	}
	if sum, series := metrictest.Sum(t, "workqueue_depth", "name=many"); sum != 1000 || series != 26 {
		t.Errorf("depth is %v in %d series, want 1000 in 26", sum, series)
	}
}
