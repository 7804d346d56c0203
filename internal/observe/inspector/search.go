package inspector

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/observe/inspector/api"
)

// keyQuery selects keys. An empty field selects all.
type keyQuery struct {
	controller string
	cluster    *string // "" is the manager's
	state      api.State
	text       string // words, each of which is a name of the kind, or part of the cluster, namespace or name
	limit      int
}

func (in *Inspector) search(ctx context.Context, q keyQuery) api.Keys {
	entries := in.history.snapshot()
	matchesText := in.textFilter(ctx, q.text, entries)
	matches := func(o api.Object) bool { return (q.cluster == nil || o.Cluster == *q.cluster) && matchesText(o) }

	var others map[api.Object]time.Time
	withIdleKeys := entries
	if q.state != "" {
		withIdleKeys = nil
	} else if q.controller == "" {
		others = mentioned(entries, matches)
	}
	now, keys := time.Now(), shortlist[keyState]{limit: q.limit, compare: byUrgency}
	for key := range in.findKeys(withIdleKeys, now, func(controller string, o api.Object) bool {
		return (q.controller == "" || controller == q.controller) && matches(o)
	}) {
		if q.state == "" || key.is(q.state) {
			keys.add(key)
			delete(others, key.controller.object(key.name))
		}
	}

	found := api.Keys{Now: now, Total: keys.total, Keys: in.describeKeys(keys.first(), entries, now), OthersTotal: len(others)}
	found.Notes = roleNotes(in.operator.Replica())
	shown := shortlist[api.Object]{limit: q.limit, compare: byName}
	for object := range others {
		shown.add(object)
	}
	absent := in.absences(shown.first(), entries)
	for _, object := range shown.first() {
		found.Others = append(found.Others, api.Other{Object: object, Last: others[object], Absent: absent[object]})
	}
	return found
}

// mentioned returns the objects that have a timeline beside the entries' own keys, with the time of their last entries.
func mentioned(entries []*entry, wanted func(api.Object) bool) map[api.Object]time.Time {
	last := map[api.Object]time.Time{}
	for _, e := range entries {
		own := e.subject.controller.object(e.subject.key)
		for object := range e.objects {
			if (object != own || e.subject.source != nil) && wanted(object) && last[object].IsZero() {
				last[object] = e.at
			}
		}
	}
	return last
}

func byName(a, b api.Object) int {
	return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name),
		cmp.Compare(a.Kind.Kind, b.Kind.Kind), cmp.Compare(a.Group, b.Group))
}

// textFilter returns the test for a text such as "cm/pages" or "deploy shop web".
func (in *Inspector) textFilter(ctx context.Context, text string, entries []*entry) func(api.Object) bool {
	words := strings.Fields(strings.ToLower(strings.ReplaceAll(text, "/", " ")))
	named := make([][]schema.GroupKind, len(words))
	if len(words) > 0 {
		kinds := in.knownKinds(entries)
		in.aliases.learn(ctx, kinds, in.operator, searchPatience, false)
		for i, word := range words {
			named[i] = slices.Concat(guessKinds(word, kinds), in.aliases.kindsOf(word, kinds))
		}
	}
	return func(o api.Object) bool {
		for i, word := range words {
			if !slices.Contains(named[i], schema.GroupKind(o.Kind)) && !strings.Contains(strings.ToLower(o.Name), word) &&
				!strings.Contains(o.Namespace, word) && !strings.Contains(strings.ToLower(o.Cluster), word) {
				return false
			}
		}
		return true
	}
}
