package inspector

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/observe/inspector/api"
	"github.com/vane/vane/internal/observe/redact"
)

// inquiry looks for the reasons why an object has not run that lie outside the queue.
type inquiry struct {
	target
	operator  Operator
	replica   api.Replica
	informers []*informer.Informer
	// controllers are those whose key the object would be or, if there are none, those that watch its kind.
	controllers []*controller
	notes       []api.Note
}

func (q *inquiry) note(reason api.Reason, controller, format string, args ...any) {
	if n := (api.Note{Reason: reason, Controller: controller, Message: fmt.Sprintf(format, args...)}); !slices.Contains(q.notes, n) {
		q.notes = append(q.notes, n)
	}
}

// notes explains a timeline that has its keys. entries are all of its own.
func (in *Inspector) notes(t target, line *api.Timeline, entries []*entry) []api.Note {
	q := &inquiry{target: t, operator: in.operator, replica: in.operator.Replica(), informers: in.operator.Informers()}
	all := in.currentControllers()
	q.controllers = slices.DeleteFunc(slices.Clone(all), func(c *controller) bool { return !t.namesKey(c.name, c.object(t.key)) })
	absent := in.absences([]api.Object{line.Object}, entries)[line.Object]
	// Without the namespace that it has, a name would give the wrong slot.
	hasSlot := len(q.controllers) > 0 && (t.key.Namespace != "" || inCache(line.Object, q.informers) == present || len(entries) > 0)
	if hasSlot {
		q.checkShards()
	}
	if len(q.controllers) == 0 {
		q.controllers = slices.DeleteFunc(slices.Clone(all), func(c *controller) bool { return !c.watchedKinds().Has(t.kind) })
	}
	if !hasSlot && len(entries) == 0 && absent == "" {
		q.checkShare()
	}
	q.checkStart(len(all) == 0)
	if line.ClusterError == "" {
		q.checkWatches(len(all) == 0)
	}
	q.checkObject(line.Object, absent)
	q.checkPredicates(line.Keys, entries)
	if h := in.history.usage(); h.Full && len(entries) == 0 {
		q.note(api.HistoryFull, "", "the history is full, and has dropped what is older than %s", line.Now.Sub(h.Oldest).Round(time.Second))
	}
	return q.notes
}

func isStandby(r api.Replica) bool { return r.Lease != "" && r.Holder != r.Identity }

func standbyText(r api.Replica) string {
	if r.Holder == "" {
		return fmt.Sprintf("this replica is a standby, and knows no holder of the lease %s", r.Lease)
	}
	return fmt.Sprintf("this replica is a standby; ask the leader, %s", r.Holder)
}

const shareText = "this replica has only its own share of the keys, so another may know more"

// sharesKeys reports whether another replica holds a shard.
func sharesKeys(r api.Replica) bool {
	return slices.ContainsFunc(r.Shards, func(s api.Shard) bool { return s.Holder != "" && s.Holder != r.Identity })
}

// roleNotes say which keys a replica leaves to others.
func roleNotes(r api.Replica) []api.Note {
	switch {
	case sharesKeys(r):
		return []api.Note{{Reason: api.ShardElsewhere, Message: shareText}}
	case isStandby(r):
		return []api.Note{{Reason: api.Standby, Message: standbyText(r)}}
	}
	return nil
}

// checkShare is for an object whose slot can't be told: it is no key, as a child is, or its namespace is not known.
func (q *inquiry) checkShare() {
	if sharesKeys(q.replica) {
		q.note(api.ShardElsewhere, "", "%s; the timeline of a key, with its namespace, names the replica to ask", shareText)
	}
}

func (q *inquiry) checkShards() {
	for _, c := range q.controllers {
		holder, closed := q.operator.closedShardOf(c, q.key)
		if !closed || !c.described.Started() {
			continue
		}
		switch holder {
		case "":
			q.note(api.ShardElsewhere, c.name, "no replica holds its shard at the moment; the leader assigns them")
		case q.replica.Identity:
			q.note(api.ShardElsewhere, c.name, "this replica is taking over its shard, and has yet to open it")
		default:
			q.note(api.ShardElsewhere, c.name, "another replica holds its shard; ask %s", holder)
		}
	}
}

// checkStart is told whether the manager has started no controller at all.
func (q *inquiry) checkStart(none bool) {
	standby := isStandby(q.replica)
	needsLease := len(q.controllers) == 0 || slices.ContainsFunc(q.controllers, func(c *controller) bool { return c.described.NeedsLease })
	switch {
	case needsLease && standby:
		q.note(api.Standby, "", "%s", standbyText(q.replica))
	case needsLease && q.operator.CatchingUp():
		q.note(api.NotStarted, "", "this replica has just won the lease, and waits until its caches show what the last leader wrote")
	case none:
		q.note(api.NotStarted, "", "no controller has started; the manager starts them once its caches have synced")
	}
	for _, c := range q.controllers {
		if c.described.Started() || standby && c.described.NeedsLease {
			continue
		}
		if err := c.described.Obstacle(); err != nil {
			q.note(api.NotStarted, c.name, "it has not started, since a source can't watch: %s", redact.Error(err))
		} else {
			q.note(api.NotStarted, c.name, "it has not started, and waits for %s to sync", cmp.Or(q.unsynced(c), "its sources"))
		}
	}
}

// unsynced names the caches that c waits for, or returns "".
func (q *inquiry) unsynced(c *controller) string {
	watched, kinds := c.watchedKinds(), sets.New[string]()
	for _, inf := range q.informers {
		if watched.Has(inf.Kind().GroupKind()) && !inf.Report().Synced {
			kinds.Insert(inf.Kind().Kind)
		}
	}
	if len(kinds) == 0 {
		return ""
	}
	return "the cache of " + strings.Join(sets.List(kinds), ", ")
}

// checkWatches looks at those whose events could wake the object or, with all, at any that may hold up the manager.
func (q *inquiry) checkWatches(all bool) {
	kinds := sets.New(q.kind)
	for _, c := range q.controllers {
		kinds = kinds.Union(c.watchedKinds())
	}
	for _, inf := range q.informers {
		if inf.Cluster() != q.key.Cluster || !all && !kinds.Has(inf.Kind().GroupKind()) {
			continue
		}
		if err := inf.Report().Err; err != nil {
			q.note(api.WatchFailing, "", "the watch of %s is failing: %s", inf.Kind().Kind, redact.Error(err))
		}
	}
}

func (q *inquiry) checkObject(o api.Object, absent api.Absence) {
	switch absent {
	case api.Deleted:
		q.note(api.ObjectDeleted, "", "it has been deleted, or has left the cache's selectors")
	case api.NotCached:
		q.note(api.ObjectNotCached, "", "it is not in the cache: it doesn't exist, or is outside the cache's namespaces, selectors or watched names")
	}
	for _, inf := range informersOf(o, q.informers) {
		if slices.Contains(inf.Report().UndecodableKeys, q.key.NamespacedName) {
			q.note(api.Undecodable, "", "it doesn't fit its Go type, so reads of it fail; the log names the field")
		}
	}
}

// checkPredicates speaks for a controller that has no key to show, since the object's own events were filtered out.
func (q *inquiry) checkPredicates(keys []api.Key, entries []*entry) {
	told := sets.New[string]()
	for _, key := range keys {
		told.Insert(key.Controller)
	}
	for _, e := range entries {
		s := &e.subject
		if s.source != nil && s.source.described.Name == viaFor && s.source.kind.GroupKind() == q.kind && !told.Has(s.controller.name) {
			told.Insert(s.controller.name)
			q.note(api.FilteredOut, s.controller.name, "no run is remembered, and predicate %d has filtered out its latest event", e.predicate+1)
		}
	}
}

// watchedKinds returns those of the controller's sources.
func (c *controller) watchedKinds() sets.Set[schema.GroupKind] {
	kinds := sets.New[schema.GroupKind]()
	for _, kind := range c.sourceKinds() {
		kinds.Insert(kind.GroupKind())
	}
	return kinds
}
