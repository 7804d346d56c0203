package cache

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/replica/handover"
)

func (c *informerCache) Partitions() (all []hooks.Partition) {
	if !c.hasStarted() {
		return nil
	}
	for _, inf := range c.currentInformers() {
		if inf.key.private {
			continue
		}
		for _, p := range inf.Partitions() {
			all = append(all, partition{p, c, inf.Kind().GroupKind(), inf.Split()})
		}
	}
	return all
}

// partition is a partition of an informer as a hand-over sees it.
type partition struct {
	*informer.Partition
	cache *informerCache
	kind  schema.GroupKind
	split bool
}

// Name is stored in Leases, so it must be the same in every release.
func (p partition) Name() string {
	e := p.Endpoint
	var byLabels, byFields string
	if e.Labels != nil {
		byLabels = e.Labels.String()
	}
	if e.Fields != nil {
		byFields = e.Fields.String()
	}
	scope := []string{e.Server.Address(), e.Namespace, byLabels, byFields}
	if name := p.cache.identity.Name; name != "" {
		scope = append(scope, name)
	}
	if p.OnlyNames() {
		// It has no version, which a note would take to hold for a partition that watches the whole kind too.
		scope = append(scope, "only names")
	}
	if p.split {
		scope = append(scope, "split") // which has none either
	}
	return handover.PartitionName(p.kind, scope...)
}

func (p partition) Require(version uint64) { p.Succeed(version) }

func (p partition) Reach(ctx context.Context, version uint64, listAt time.Time) error {
	if p.cache.identity.InFleet {
		// It may be down for good, so it holds up only its own reads.
		p.Require(version)
		ctx, cancel := context.WithDeadline(ctx, listAt.Add(hooks.SlowCall))
		defer cancel()
		_ = p.CatchUp(ctx, listAt) // A read tries again.
		return nil
	}
	return p.Partition.Reach(ctx, version, listAt, func(err error) {
		logr.FromContextOrDiscard(p.cache.ctx).Error(err, "Could not catch up with another replica; the new slots wait", "kind", p.kind.String())
	})
}
