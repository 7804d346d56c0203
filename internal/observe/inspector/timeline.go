package inspector

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/observe/redact"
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

// placeOfKey is placeOf for a key that is taken for the target. One that has neither a kind nor a
// cluster may come from a source in any cluster.
func (t target) placeOfKey(o api.Object) place {
	return place{cluster: o.Cluster, namespace: o.Namespace, anyCluster: t.controller == "" && o.Kind.Kind == "" && o.Cluster == ""}
}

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
	for i := range e.writes() {
		if written := e.writes()[i].Object; t.namesObject(written) {
			places = append(places, placeOf(written))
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

// keysNamed is t.namesKey, but also takes a key of that name which has no kind for the target, if
// its controller watches the target's kind.
func (in *Inspector) keysNamed(t target) keyFilter {
	watchers := sets.New[string]()
	for _, c := range in.currentControllers() {
		if t.controller == "" && c.watchedKinds().Has(t.kind) {
			watchers.Insert(c.name)
		}
	}
	return func(controller string, o api.Object) bool {
		return t.namesKey(controller, o) || o.Name == t.key.Name && o.Kind.Kind == "" && watchers.Has(controller)
	}
}

// placesOf returns those in which something is known of the target's kind and name: from the queues and
// the history or, on a replica that has had nothing to do with it, from the cache.
func (in *Inspector) placesOf(t target, entries []*entry) sets.Set[place] {
	found := sets.New[place]()
	for key := range in.findKeys(nil, time.Now(), in.keysNamed(t)) {
		found.Insert(t.placeOfKey(key.controller.object(key.name)))
	}
	for _, e := range entries {
		found.Insert(t.placesIn(e)...)
	}
	if len(found) > 0 {
		return found
	}
	for _, inf := range in.operator.Informers() {
		if inf.Kind().GroupKind() == t.kind {
			for _, namespace := range inf.NamespacesWith(t.key.Name, t.key.Namespace) {
				found.Insert(place{cluster: inf.Cluster(), namespace: namespace})
			}
		}
	}
	return found
}

// timeline has the newest entries whose numbers are below before, unless that is zero.
func (in *Inspector) timeline(t target, history []*entry, before uint64, limit int) api.Timeline {
	entries := slices.DeleteFunc(slices.Clone(history), func(e *entry) bool { return !slices.ContainsFunc(t.placesIn(e), t.isAt) && !t.ownsFiltered(e) })
	line := api.Timeline{Now: time.Now(), Object: objectOf(t.kind, t.key), Total: len(entries), Entries: []api.Entry{}}
	if t.key.Cluster != "" {
		line.ClusterError = redact.Error(in.operator.Members()[t.key.Cluster])
	}
	narrator := in.newNarrator(entries, history)
	line.Keys = in.explainKeys(t, entries, narrator, line.Now)
	line.Notes = in.notes(t, &line, entries)

	page := slices.DeleteFunc(entries, func(e *entry) bool { return before != 0 && e.number >= before })
	if len(page) > limit {
		line.Older, line.Before, page = len(page)-limit, page[limit-1].number, page[:limit]
	}
	// The history has reconciles in the order of their ends.
	slices.SortStableFunc(page, func(a, b *entry) int { return b.at.Compare(a.at) })
	for _, e := range page {
		line.Entries = append(line.Entries, narrator.entry(e))
	}
	return line
}

// explainKeys returns the target's keys, with all that is known of their next runs.
func (in *Inspector) explainKeys(t target, entries []*entry, narrator *narrator, now time.Time) []api.Key {
	named := in.keysNamed(t)
	states := slices.SortedFunc(in.findKeys(entries, now, func(controller string, o api.Object) bool {
		return named(controller, o) && t.isAt(t.placeOfKey(o))
	}), byUrgency)
	explained := make([]api.NextRun, len(states))
	for i := range states {
		if c := in.controllerNamed(states[i].controller.name); c != nil {
			explained[i].Causes, explained[i].Position = narrator.explain(c, &states[i])
		}
	}
	keys := in.describeKeys(states, entries, now)
	for i, key := range keys {
		if key.Next != nil {
			key.Next.Causes, key.Next.Position = explained[i].Causes, explained[i].Position
		}
	}
	return keys
}
