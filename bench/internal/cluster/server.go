package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/wait"
)

// ServerUsage is what the API server's process says of itself. It doesn't cover etcd.
type ServerUsage struct {
	// CPU is the time so far, in nanoseconds.
	CPU float64
	// Memory is the bytes of the heap and of goroutine stacks, with any garbage.
	Memory     float64
	Goroutines float64
	// Watches are those that are open, of all clients and kinds.
	Watches float64
}

// ServerUsage reads the API server's metrics.
func (c *Cluster) ServerUsage(ctx context.Context) (ServerUsage, error) {
	text, err := c.rest.Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return ServerUsage{}, fmt.Errorf("reading the API server's metrics: %w", err)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		return ServerUsage{}, fmt.Errorf("parsing the API server's metrics: %w", err)
	}
	sum := func(name string) (total float64) {
		if families[name] == nil {
			err = errors.Join(err, fmt.Errorf("the API server has no metric %s", name))
		}
		for _, m := range families[name].GetMetric() {
			total += m.GetGauge().GetValue() + m.GetCounter().GetValue()
		}
		return total
	}
	usage := ServerUsage{
		CPU:        sum("process_cpu_seconds_total") * float64(time.Second),
		Memory:     sum("go_memstats_heap_alloc_bytes") + sum("go_memstats_stack_inuse_bytes"),
		Goroutines: sum("go_goroutines"),
		Watches:    sum("apiserver_longrunning_requests"),
	}
	return usage, err
}

// CollectedServerUsage is ServerUsage once the server has collected its garbage.
func (c *Cluster) CollectedServerUsage(ctx context.Context) (ServerUsage, error) {
	for range 2 { // a sync.Pool keeps its contents through one collection
		if _, err := c.rest.Get().AbsPath("/debug/pprof/heap").Param("gc", "1").DoRaw(ctx); err != nil {
			return ServerUsage{}, fmt.Errorf("having the API server collect its garbage: %w", err)
		}
	}
	return c.ServerUsage(ctx)
}

// AwaitWatches returns once the server has at most that many watches open.
func (c *Cluster) AwaitWatches(ctx context.Context, most float64) error {
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		usage, err := c.ServerUsage(ctx)
		return usage.Watches <= most, err
	})
	if err != nil {
		return fmt.Errorf("waiting for the API server to close watches: %w", err)
	}
	return nil
}

// WhileBusy runs work while etcd gets 100 unrelated writes a second. In a real cluster it is never
// still, so a consistent read has to wait until the server's watch cache hears that it is current.
func (c *Cluster) WhileBusy(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	for tick := time.Tick(10 * time.Millisecond); ; {
		if _, err := c.etcd.Put(ctx, "/bench/busy", ""); err != nil {
			return errors.Join(fmt.Errorf("keeping etcd busy: %w", err), <-done)
		}
		select {
		case err := <-done:
			return err
		case <-tick:
		}
	}
}
