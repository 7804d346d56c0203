package hooks

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/cache/informer"
)

// Cluster is what the caches and clients of one cluster.Cluster or manager share.
// It is safe for concurrent use.
//
// A cache registers when it is made with the Cluster in its options, and when it is started
// with the Cluster in its context. So a manager's Cluster also has the caches that were
// added to it, which may be of any identity.
type Cluster struct {
	// Config must not be changed.
	Config   *rest.Config
	Identity *Identity
	// Term is set when the manager, if there is one, has been elected.
	Term atomic.Pointer[Term]

	// WarnedOfCache is set by whoever first logs that its cache is not Vane's.
	WarnedOfCache atomic.Bool

	mu     sync.Mutex
	caches []Cache // replaced, never changed in place
}

// NewCluster returns a Cluster without caches, whose requests go through httpClient.
func NewCluster(config *rest.Config, id Identity, httpClient *http.Client) *Cluster {
	id.client = httpClient
	return &Cluster{Config: config, Identity: &id}
}

// Identify is [Identify] for a cache or client that was handed c, which may be nil.
// The program may have changed its other options since.
func (c *Cluster) Identify(config *rest.Config, supplied *http.Client) *Identity {
	id := Identify(config, supplied)
	if c != nil && c.Identity.Compare(id) == Same {
		return c.Identity
	}
	return id
}

// Register adds a cache, unless it is there.
func (c *Cluster) Register(cache Cache) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.caches = appendNew(slices.Clip(c.caches), cache)
}

// Unregister removes a cache that has stopped.
func (c *Cluster) Unregister(cache Cache) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.caches = slices.DeleteFunc(slices.Clone(c.caches), func(other Cache) bool { return other == cache })
}

// Caches returns the registered caches, in a slice that must not be changed.
func (c *Cluster) Caches() []Cache {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.caches
}

// Informers returns those of all its caches.
func (c *Cluster) Informers() (all []*informer.Informer) {
	for _, cache := range c.Caches() {
		all = append(all, cache.Informers()...)
	}
	return all
}

type clustersKey struct{}

// WithCluster returns a context for what c starts. c comes first, before those that ctx has.
func WithCluster(ctx context.Context, c *Cluster) context.Context {
	return context.WithValue(ctx, clustersKey{}, appendNew([]*Cluster{c}, ClustersFrom(ctx)...))
}

// ClustersFrom returns those that have started the work of ctx, the nearest first.
func ClustersFrom(ctx context.Context) []*Cluster {
	clusters, _ := ctx.Value(clustersKey{}).([]*Cluster)
	return clusters
}

func appendNew[T comparable](to []T, values ...T) []T {
	for _, v := range values {
		if !slices.Contains(to, v) {
			to = append(to, v)
		}
	}
	return to
}
