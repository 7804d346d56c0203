// Package inspector remembers what a manager's controllers do, and serves that as a
// web page and as JSON.
//
// Recording is on the path of every reconcile, so it only keeps what it is given.
// Objects are decoded and compared when someone asks.
package inspector

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/inspector/api"
)

// Operator is what the inspector asks of a manager, whenever it answers a request.
type Operator struct {
	Informers func() []*informer.Informer
	Replica   func() api.Replica
	// Resources asks the API server, for the plural and short names of kinds.
	Resources func(context.Context, schema.GroupVersion) ([]metav1.APIResource, error)
}

// Inspector is a [run.Observer]. It is safe for concurrent use.
type Inspector struct {
	operator Operator
	started  time.Time
	history  history
	changes  changeCache

	mu          sync.Mutex
	controllers []*controller // those that have not stopped
}

// New returns an inspector that has seen nothing.
func New(operator Operator) *Inspector {
	return &Inspector{operator: operator, started: time.Now(), history: history{limits: defaultLimits}}
}

// Observe implements [run.Observer].
func (in *Inspector) Observe(described schedule.Controller) schedule.ControllerObserver {
	in.mu.Lock()
	defer in.mu.Unlock()
	name := described.Name
	// SkipNameValidation lets controllers share a name.
	for n := 2; slices.ContainsFunc(in.controllers, func(c *controller) bool { return c.name == name }); n++ {
		name = fmt.Sprintf("%s#%d", described.Name, n)
	}
	c := newController(in, name, described)
	in.controllers = append(in.controllers, c)
	return c
}

func (in *Inspector) remove(c *controller) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.controllers = slices.DeleteFunc(in.controllers, func(other *controller) bool { return other == c })
}

// currentControllers returns them sorted by name.
func (in *Inspector) currentControllers() []*controller {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.SortedFunc(slices.Values(in.controllers), func(a, b *controller) int { return strings.Compare(a.name, b.name) })
}

// Sample takes the figures for the charts and rates once a second, until ctx ends.
func (in *Inspector) Sample(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			for _, c := range in.currentControllers() {
				c.sample(now)
			}
		}
	}
}
