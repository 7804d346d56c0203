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
// with the Cluster in its context. Once started, it is also registered with the managers
// that run that Cluster. So a manager has caches of any identity.
type Cluster struct {
	// Config must not be changed.
	Config   *rest.Config
	Identity *Identity
	// Share is nil unless the cluster is a manager with ShardByNamespace. It is set before any cache is made.
	Share *informer.Share
	// Term is set when the manager, if there is one, has been elected.
	Term atomic.Pointer[Term]

	// WarnedOfCache is set by whoever first logs that its cache is not Vane's.
	WarnedOfCache atomic.Bool

	outer atomic.Pointer[Cluster] // the manager that runs it, if any

	mu     sync.Mutex
	caches []Cache       // replaced, never changed in place
	fleets []FleetStatus // the same
}

// NewCluster returns a Cluster without caches, whose requests go through httpClient.
func NewCluster(config *rest.Config, id Identity, httpClient *http.Client) *Cluster {
	id.client = httpClient
	return &Cluster{Config: config, Identity: &id}
}

// Identify returns the identity of a cache or client that has c, or nil, in its options.
// That is c's, unless a NewCache or NewClient function has changed the connection.
func (c *Cluster) Identify(config *rest.Config, supplied *http.Client) *Identity {
	id := Identify(config, supplied)
	if c != nil && c.Identity.Compare(id) == Same {
		return c.Identity
	}
	return id
}

// Name returns what the program calls the cluster. It is empty for a manager, and if c is nil.
func (c *Cluster) Name() string {
	if c == nil {
		return ""
	}
	return c.Identity.Name
}

// HTTPClient returns the client that carries the cluster's requests.
func (c *Cluster) HTTPClient() *http.Client { return c.Identity.client }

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

// Informers returns the informers of all its caches.
func (c *Cluster) Informers() (all []*informer.Informer) {
	for _, cache := range c.Caches() {
		all = append(all, cache.Informers()...)
	}
	return all
}

// StartedWith is given the context of the Start of c's cluster or manager, and so learns
// which manager runs c. The first one stays.
func (c *Cluster) StartedWith(ctx context.Context) {
	if outer := ClusterFrom(ctx); outer != c {
		c.outer.CompareAndSwap(nil, outer)
	}
}

// AndOuter returns c, the manager that runs it, the one that runs that, and so on. c may be nil.
func (c *Cluster) AndOuter() (all []*Cluster) {
	for ; c != nil; c = c.outer.Load() {
		all = append(all, c)
	}
	return all
}

type clusterKey struct{}

// WithCluster returns a context for what c starts.
func WithCluster(ctx context.Context, c *Cluster) context.Context {
	return context.WithValue(ctx, clusterKey{}, c)
}

// ClusterFrom returns the cluster or manager that has started the work of ctx, or nil.
func ClusterFrom(ctx context.Context) *Cluster {
	c, _ := ctx.Value(clusterKey{}).(*Cluster)
	return c
}

func appendNew[T comparable](to []T, values ...T) []T {
	for _, v := range values {
		if !slices.Contains(to, v) {
			to = append(to, v)
		}
	}
	return to
}
