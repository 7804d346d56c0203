package cache

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/hooks"
)

// runningInformers belongs to the process, since a controller may take events from one cache and
// read from another that no manager knows.
var runningInformers = siblingIndex{byResource: map[schema.GroupResource]map[*informer.Informer]*hooks.Identity{}}

// siblingIndex tells the informers of one resource and cluster of each other.
type siblingIndex struct {
	mu         sync.Mutex
	byResource map[schema.GroupResource]map[*informer.Informer]*hooks.Identity
}

// add is called before inf runs.
func (x *siblingIndex) add(inf *informer.Informer, cluster *hooks.Identity) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.byResource[inf.Resource()] == nil {
		x.byResource[inf.Resource()] = map[*informer.Informer]*hooks.Identity{}
	}
	var siblings []informer.Sibling
	for other, its := range x.byResource[inf.Resource()] {
		match := cluster.Compare(its)
		unsure, namedApart := match == hooks.PerhapsSame, cluster.Name != "" && its.Name != "" && cluster.Name != its.Name
		if match == hooks.Different || unsure && namedApart {
			continue
		}
		siblings = append(siblings, informer.Sibling{Informer: other, Unsure: unsure})
		other.SetSiblings(append(slices.Clip(other.Siblings()), informer.Sibling{Informer: inf, Unsure: unsure}))
	}
	inf.SetSiblings(siblings)
	x.byResource[inf.Resource()][inf] = cluster
}

// remove is called when inf has stopped.
func (x *siblingIndex) remove(inf *informer.Informer) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, other := range inf.Siblings() {
		other.SetSiblings(slices.DeleteFunc(slices.Clone(other.Siblings()), func(s informer.Sibling) bool { return s.Informer == inf }))
	}
	inf.SetSiblings(nil)
	if delete(x.byResource[inf.Resource()], inf); len(x.byResource[inf.Resource()]) == 0 {
		delete(x.byResource, inf.Resource())
	}
}
