package inspector

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/inspector/api"
)

// target is whose timeline is wanted: an object's or, for keys that have no kind, a controller's key's.
type target struct {
	kind       schema.GroupKind
	controller string
	key        types.NamespacedName
	// anyNamespace stands in for a namespace that was not given.
	anyNamespace bool
}

func (t target) hasKey(key types.NamespacedName) bool {
	return key.Name == t.key.Name && (t.anyNamespace || key.Namespace == t.key.Namespace)
}

func (t target) is(o api.Object) bool {
	return o.Kind == kindOf(t.kind) && t.hasKey(types.NamespacedName{Namespace: o.Namespace, Name: o.Name})
}

func (t target) isKeyOf(controller string, o api.Object) bool {
	if t.controller == "" {
		return t.is(o)
	}
	return t.controller == controller && t.hasKey(types.NamespacedName{Namespace: o.Namespace, Name: o.Name})
}

// concerns reports whether e belongs in the timeline, and in which namespace it has the target.
func (t target) concerns(e *entry) (namespace string, ok bool) {
	s := &e.subject
	if s.source == nil && t.hasKey(s.key.NamespacedName) && (t.isKeyOf(s.controller.name, s.controller.object(s.key)) || t.guessKeyByName(e)) {
		return s.key.Namespace, true
	}
	if t.controller != "" {
		return "", false
	}
	for i := range e.causes {
		if c := &e.causes[i]; t.hasKey(c.key.NamespacedName) && c.source != nil && c.source.kind.GroupKind() == t.kind {
			return c.key.Namespace, true
		}
	}
	if e.outcome != nil {
		if i := slices.IndexFunc(e.outcome.writes, func(w api.Write) bool { return t.is(w.Object) }); i >= 0 {
			return e.outcome.writes[i].Object.Namespace, true
		}
	}
	// Why an owner didn't wake is in the filtered events of what it owns.
	if s.source != nil && s.source.described.Name == viaOwns && !t.anyNamespace && (t.key.Namespace == "" || t.key.Namespace == s.key.Namespace) {
		return t.key.Namespace, s.controller.primary.Load().GroupKind() == t.kind && e.ownerName(t.kind.Kind) == t.key.Name
	}
	return "", false
}

// guessKeyByName guesses for a controller without For, whose keys have no kind: its key of
// the target's name is the target, unless only sources of other kinds have woken it.
func (t target) guessKeyByName(e *entry) bool {
	return t.controller == "" && e.subject.controller.primary.Load().Empty() && slices.ContainsFunc(e.causes, func(c cause) bool {
		return c.source == nil || c.source.kind.GroupKind() == t.kind
	})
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

// namespacesOf returns those in which something is known of the target's name, sorted.
func (in *Inspector) namespacesOf(t target, entries []*entry) []string {
	t.anyNamespace = true
	var found []string
	for _, key := range in.findKeys(nil, time.Now(), t.isKeyOf) {
		found = append(found, key.Namespace)
	}
	for _, e := range entries {
		if namespace, ok := t.concerns(e); ok {
			found = append(found, namespace)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func (in *Inspector) timeline(t target, entries []*entry, limit int) api.Timeline {
	entries = slices.DeleteFunc(entries, func(e *entry) bool {
		_, ok := t.concerns(e)
		return !ok
	})
	// The history has reconciles in the order of their ends.
	slices.SortStableFunc(entries, func(a, b *entry) int { return b.at.Compare(a.at) })

	line := api.Timeline{Now: time.Now(), Object: objectOf(t.kind, schedule.Name{NamespacedName: t.key}), Total: len(entries), Entries: []api.Entry{}}
	keys := in.findKeys(entries, line.Now, t.isKeyOf)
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
