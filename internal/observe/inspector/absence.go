package inspector

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/observe/inspector/api"
)

// existence is what an event, a write or the cache says of an object.
type existence uint8

const (
	unproven existence = iota
	present
	gone
)

// informersOf returns those that could have o.
func informersOf(o api.Object, all []*informer.Informer) (found []*informer.Informer) {
	for _, inf := range all {
		if inf.Cluster() == o.Cluster && inf.Kind().GroupKind() == schema.GroupKind(o.Kind) {
			found = append(found, inf)
		}
	}
	return found
}

// inCache is unproven for a kind that is not cached, not yet, or only in this replica's namespaces.
func inCache(o api.Object, all []*informer.Informer) existence {
	informers, complete := informersOf(o, all), true
	for _, inf := range informers {
		// A key may give a namespace to an object that has none.
		if inf.OriginOf(types.NamespacedName{Namespace: o.Namespace, Name: o.Name}) != nil || inf.Has(types.NamespacedName{Name: o.Name}) {
			return present
		}
		select {
		case <-inf.HasSyncedChecker().Done():
			complete = complete && !inf.Split()
		default:
			complete = false
		}
	}
	if len(informers) == 0 || !complete {
		return unproven
	}
	return gone
}

// absences returns those of the objects that are deleted, by the newest entry that tells, or that the cache lacks.
func (in *Inspector) absences(objects []api.Object, entries []*entry) map[api.Object]api.Absence {
	absent, undecided := map[api.Object]api.Absence{}, map[api.Object]bool{}
	informers := in.operator.Informers()
	for _, o := range objects {
		switch inCache(o, informers) {
		case gone:
			absent[o], undecided[o] = api.NotCached, true
		case unproven:
			undecided[o] = true
		case present:
		}
	}
	for i := 0; i < len(entries) && len(undecided) > 0; i++ {
		for o, is := range entries[i].objects {
			if is == unproven || !undecided[o] {
				continue
			}
			delete(undecided, o)
			if is == gone {
				absent[o] = api.Deleted
			}
		}
	}
	return absent
}
