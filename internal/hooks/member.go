package hooks

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
)

// Member is a cluster of a fleet, from its Add to its removal. It is safe for concurrent use.
type Member interface {
	Name() string
	// Life ends when the cluster leaves the fleet.
	Life() context.Context
	GetRESTMapper() meta.RESTMapper

	// Err says what is wrong with the cluster, or is nil.
	Err() error
	// Consult makes Err ask obstacle what keeps a controller from working in the cluster, until
	// stop is called.
	Consult(obstacle func() error) (stop func())
	// Follow calls changed with the cluster's pace, now and before each change takes effect,
	// until stop has returned. The calls don't overlap, and must not call the Member.
	Follow(changed func(Pace)) (stop func())
	// Enter notes that a reconcile runs in the cluster, until exit is called.
	Enter() (exit func())
}

// Pace is how a cluster answers.
type Pace int

// The paces of a cluster.
const (
	Prompt Pace = iota
	Slow        // a call has lately had to wait for it
	Silent      // it has failed a probe
)

// SlowCall is how long a call of a fleet's client waits before its cluster counts as slow.
const SlowCall = time.Second

// FleetStatus returns the clusters of a fleet by name, with what is wrong with each, or nil.
type FleetStatus func() map[string]error

// AddFleet makes a fleet part of the FleetStatus of c, which is a manager.
func (c *Cluster) AddFleet(status FleetStatus) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fleets = append(slices.Clip(c.fleets), status)
}

// FleetStatus is that of all of the manager's fleets.
func (c *Cluster) FleetStatus() map[string]error {
	c.mu.Lock()
	fleets := c.fleets
	c.mu.Unlock()
	all := map[string]error{}
	for _, status := range fleets {
		for name, err := range status() {
			all[name] = errors.Join(all[name], err) // Two fleets may use one name.
		}
	}
	return all
}

// FleetMapper is the mapper of a fleet's client, which needs a context to tell the cluster.
// Wrappers of a client pass on its mapper as it is.
type FleetMapper interface {
	In(context.Context) meta.RESTMapper
}

// MapperIn returns a client's mapper for the calls that are made with ctx.
func MapperIn(ctx context.Context, mapper meta.RESTMapper) meta.RESTMapper {
	if routed, ok := mapper.(FleetMapper); ok {
		return routed.In(ctx)
	}
	return mapper
}

type memberKey struct{}

// place is the cluster that a context names. member is nil if the program has named it.
type place struct {
	name   string
	member Member
}

// WithMember returns a context for work in m.
func WithMember(ctx context.Context, m Member) context.Context {
	return context.WithValue(ctx, memberKey{}, &place{m.Name(), m})
}

// WithMemberName returns a context for work in whichever cluster has that name.
func WithMemberName(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, memberKey{}, &place{name: name})
}

// MemberFrom returns the name of the cluster in which the work of ctx is done, which is empty
// outside a fleet, and the cluster if that is known. ctx may be nil.
func MemberFrom(ctx context.Context) (name string, _ Member) {
	if ctx != nil {
		if p, ok := ctx.Value(memberKey{}).(*place); ok {
			return p.name, p.member
		}
	}
	return "", nil
}
