package inspector

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/inspector/api"
)

// target is whose timeline is wanted: an object's or, for keys that have no kind, a controller's key's.
type target struct {
	kind       schema.GroupKind
	controller string
	key        schedule.Name
}

// place is where an object is.
type place struct {
	cluster, namespace string
	// anyCluster stands in for a cluster that nothing tells.
	anyCluster bool
}

func placeOf(o api.Object) place { return place{cluster: o.Cluster, namespace: o.Namespace} }

func (t target) isAt(p place) bool {
	return p.namespace == t.key.Namespace && (p.anyCluster || p.cluster == t.key.Cluster)
}

// namesObject reports whether o has the target's kind and name, in any place.
func (t target) namesObject(o api.Object) bool {
	return o.Name == t.key.Name && o.Kind == kindOf(t.kind)
}

// namesKey does the same for a controller's key.
func (t target) namesKey(controller string, o api.Object) bool {
	if t.controller == "" {
		return t.namesObject(o)
	}
	return t.controller == controller && o.Name == t.key.Name
}

// placesIn returns those in which e has something of the target's kind and name.
func (t target) placesIn(e *entry) (places []place) {
	s := &e.subject
	if s.source == nil && s.key.Name == t.key.Name {
		if key := s.controller.object(s.key); t.namesKey(s.controller.name, key) {
			places = append(places, placeOf(key))
		} else if t.controller == "" && key.Kind.Kind == "" {
			places = t.guessPlaces(e)
		}
	}
	if t.controller != "" {
		return places
	}
	for i := range e.causes {
		if c := &e.causes[i]; c.key.Name == t.key.Name && c.source != nil && c.source.kind.GroupKind() == t.kind {
			places = append(places, place{cluster: c.key.Cluster, namespace: c.key.Namespace})
		}
	}
	if e.outcome != nil {
		for i := range e.outcome.writes {
			if written := e.outcome.writes[i].Object; t.namesObject(written) {
				places = append(places, placeOf(written))
			}
		}
	}
	return places
}

// guessPlaces guesses for a controller without For, whose keys have no kind: its key of the target's
// name is the target, unless only sources of other kinds have woken it. It is in their cluster.
func (t target) guessPlaces(e *entry) (places []place) {
	key := e.subject.key
	for _, c := range e.causes {
		if c.source == nil {
			places = append(places, place{cluster: key.Cluster, namespace: key.Namespace, anyCluster: key.Cluster == ""})
		} else if c.source.kind.GroupKind() == t.kind {
			places = append(places, place{cluster: c.key.Cluster, namespace: key.Namespace})
		}
	}
	return places
}

// ownsFiltered reports whether e is a filtered event of what the target owns, which tells why it didn't wake.
func (t target) ownsFiltered(e *entry) bool {
	s := &e.subject
	return t.controller == "" && s.source != nil && s.source.described.Name == viaOwns &&
		s.key.Cluster == t.key.Cluster && (t.key.Namespace == "" || t.key.Namespace == s.key.Namespace) &&
		s.controller.primary.Load().GroupKind() == t.kind && e.ownerName(t.kind.Kind) == t.key.Name
}

// ownerName returns the name of the filtered object's owner of its controller's kind,
// which it decodes once.
func (e *entry) ownerName(kind string) string {
	if known := e.owner.Load(); known != nil {
		return *known
	}
	var name string
	if version := e.causes[0].kept.Event().Latest(); version != nil {
		if obj, ok := version.Metadata().(metav1.Object); ok {
			for _, owner := range obj.GetOwnerReferences() {
				if owner.Kind == kind && (name == "" || owner.Controller != nil && *owner.Controller) {
					name = strings.Clone(owner.Name)
				}
			}
		}
	}
	e.owner.Store(&name)
	return name
}

// placesOf returns those in which something is known of the target's kind and name.
func (in *Inspector) placesOf(t target, entries []*entry) sets.Set[place] {
	found := sets.New[place]()
	for _, key := range in.findKeys(nil, time.Now(), t.namesKey) {
		found.Insert(placeOf(key.Object))
	}
	for _, e := range entries {
		found.Insert(t.placesIn(e)...)
	}
	return found
}

func (in *Inspector) timeline(t target, entries []*entry, limit int) api.Timeline {
	entries = slices.DeleteFunc(entries, func(e *entry) bool { return !slices.ContainsFunc(t.placesIn(e), t.isAt) && !t.ownsFiltered(e) })
	// The history has reconciles in the order of their ends.
	slices.SortStableFunc(entries, func(a, b *entry) int { return b.at.Compare(a.at) })

	line := api.Timeline{Now: time.Now(), Object: objectOf(t.kind, t.key), Total: len(entries), Entries: []api.Entry{}}
	keys := in.findKeys(entries, line.Now, func(controller string, o api.Object) bool { return t.namesKey(controller, o) && t.isAt(placeOf(o)) })
	line.Keys = mostUrgent(keys, len(keys))
	for _, e := range entries[:min(len(entries), limit)] {
		line.Entries = append(line.Entries, in.describe(e))
	}
	return line
}

func (in *Inspector) describe(e *entry) api.Entry {
	s := &e.subject
	described := api.Entry{Number: e.number, Time: e.at, Controller: s.controller.name}
	if s.source != nil {
		described.Filtered = &api.Filtered{Cause: in.describeCause(e, 0), Predicate: e.predicate + 1}
		return described
	}
	r := &api.Reconcile{Key: s.controller.object(s.key), Wait: e.wait.Seconds(), Duration: e.took.Seconds(), Result: api.Success}
	r.Causes = in.describeCauses(e)
	if o := e.outcome; o != nil {
		r.ID, r.Result, r.Error, r.RequeueAfter = string(o.id), o.result, o.err, o.requeueAfter.Seconds()
		r.Writes, r.MoreWrites = o.writes, o.moreWrites
	}
	described.Reconcile = r
	return described
}

// describeCauses tells an event once, though it may have come through several sources.
func (in *Inspector) describeCauses(e *entry) []api.Cause {
	type eventID struct {
		trigger schedule.Trigger
		kept    informer.Kept
	}
	causes, told := []api.Cause{}, map[eventID]int{}
	for i, c := range e.causes {
		described, id := in.describeCause(e, i), eventID{c.trigger, c.kept}
		if at, again := told[id]; again && c.kept != (informer.Kept{}) {
			causes[at].Others += described.Others
			if causes[at].Via != described.Via {
				causes[at].Via += " and " + described.Via
			}
			continue
		}
		told[id], causes = len(causes), append(causes, described)
	}
	return causes
}

func (in *Inspector) describeCause(e *entry, index int) api.Cause {
	c := &e.causes[index]
	described := api.Cause{Trigger: string(c.trigger), Others: c.others, Change: in.changes.of(e, index)}
	if c.source != nil {
		described.Via = c.source.described.Name
		if c.source.kind.Kind != "" || c.key.Name != "" {
			described.Object = new(objectOf(c.source.kind.GroupKind(), c.key))
		}
	}
	return described
}
