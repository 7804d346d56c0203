// Package inspector remembers what a manager's controllers do, and serves that as a
// web page and as JSON.
//
// Recording is on the path of every reconcile, so it only keeps what it is given.
// Objects are decoded and compared when someone asks. What a key waits for is read from its
// scheduler then, too.
package inspector

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/observe/redact"
)

// Operator is what the inspector asks of a manager, whenever it answers a request.
type Operator struct {
	Informers func() []*informer.Informer
	// Members returns the clusters of its fleets, by name, with what is wrong with each or nil.
	Members func() map[string]error
	Replica func() api.Replica
	// HolderOf returns the replica to which a slot of a sharded controller is assigned, or "".
	HolderOf func(controller string, slot slots.Slot) string
	// CatchingUp reports whether it has won the lease, and its controllers still wait for their caches.
	CatchingUp func() bool
	// Resources asks a cluster's API server, for the plural and short names of kinds.
	Resources func(ctx context.Context, cluster string, at schema.GroupVersion) ([]metav1.APIResource, error)
}

// Inspector is a [schedule.Observer]. It is safe for concurrent use.
type Inspector struct {
	operator Operator
	started  time.Time
	history  history
	changes  changeCache
	aliases  aliases

	mu          sync.Mutex
	controllers []*controller // those that have not stopped
}

// New returns an inspector that has seen nothing.
func New(operator Operator) *Inspector {
	return &Inspector{operator: operator, started: time.Now(), history: history{limits: defaultLimits}, aliases: aliases{known: map[schema.GroupKind]alias{}}}
}

// Observe implements [schedule.Observer].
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

// controllerNamed returns nil if none is running.
func (in *Inspector) controllerNamed(name string) *controller {
	in.mu.Lock()
	defer in.mu.Unlock()
	if i := slices.IndexFunc(in.controllers, func(c *controller) bool { return c.name == name }); i >= 0 {
		return in.controllers[i]
	}
	return nil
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

const (
	overviewSamples = 60
	// The overview has this many keys of each urgency, so that many looping ones don't hide a failing one.
	attentionEach = 4
	maxExamples   = 10
)

func (in *Inspector) overview() api.Overview {
	host, _ := os.Hostname() // the page does without
	o := api.Overview{
		Program: filepath.Base(os.Args[0]), Host: host, Started: in.started, Now: time.Now(),
		Controllers: []api.Controller{}, Attention: []api.Key{},
		Kinds: in.kinds(nil, false), Replica: in.operator.Replica(), History: in.history.usage(),
	}
	clusters := in.clusters(o.Kinds)
	var attention [normal]shortlist[keyState]
	for u := range attention {
		attention[u] = shortlist[keyState]{limit: attentionEach, compare: byUrgency}
	}
	for _, c := range in.currentControllers() {
		o.Controllers = append(o.Controllers, c.summary(o.Now, overviewSamples, func(key keyState) {
			if u := key.urgency(); u != normal {
				attention[u].add(key)
			}
			clusters.count(&key)
		}))
	}
	for _, keys := range attention {
		for _, key := range keys.first() {
			o.Attention = append(o.Attention, key.describe(o.Now))
		}
	}
	o.Clusters = clusters.sorted()
	return o
}

// kinds describes the informers of one cluster or, given nil, of all. Finding their sizes takes a visit to every record.
func (in *Inspector) kinds(cluster *string, withBytes bool) []api.CachedKind {
	kinds := []api.CachedKind{}
	for _, inf := range in.operator.Informers() {
		if cluster != nil && inf.Cluster() != *cluster {
			continue
		}
		r := inf.Report()
		kind := api.CachedKind{
			Kind: kindOf(r.Kind.GroupKind()), Cluster: inf.Cluster(), Version: r.Kind.Version, Form: r.Form.String(), Synced: r.Synced,
			Objects: r.Objects, Silence: r.Silence.Seconds(), Error: redact.Error(r.Err), Undecodable: len(r.UndecodableKeys),
		}
		for _, key := range r.UndecodableKeys[:min(len(r.UndecodableKeys), maxExamples)] {
			kind.Examples = append(kind.Examples, objectOf(r.Kind.GroupKind(), schedule.Name{Cluster: inf.Cluster(), NamespacedName: key}))
		}
		if withBytes {
			kind.Bytes = inf.Bytes()
		}
		kinds = append(kinds, kind)
	}
	slices.SortFunc(kinds, func(a, b api.CachedKind) int {
		return cmp.Or(cmp.Compare(a.Kind.Kind, b.Kind.Kind), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Version, b.Version),
			cmp.Compare(a.Form, b.Form), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Objects, b.Objects))
	})
	return kinds
}
