package inspector

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/inspector/api"
)

const (
	// A key in a hot loop is slowed or suspected anew at least every five seconds, if a worker is free.
	loopEnds = 12 * time.Second
	// stuckAfter is when a running reconcile needs attention.
	stuckAfter = 30 * time.Second
)

// activeKeys returns the keys that are running, to be retried or looping, in no order.
func (c *controller) activeKeys(now time.Time) []api.Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	keys := make([]api.Key, 0, len(c.retries)+len(c.running))
	add := func(name schedule.Name) {
		if key := c.key(name, now); len(key.States) > 0 {
			keys = append(keys, key)
		}
	}
	for name := range c.retries {
		add(name)
	}
	for name := range c.loops {
		if c.retries[name] == nil {
			add(name)
		}
	}
	for name := range c.running {
		if c.retries[name] == nil && c.loops[name] == nil {
			add(name)
		}
	}
	return keys
}

// key is called with mu held.
func (c *controller) key(name schedule.Name, now time.Time) api.Key {
	key := api.Key{Controller: c.name, Object: c.object(name)}
	began, running := c.running[name]
	if l := c.loops[name]; l != nil && now.Sub(l.slowed) < loopEnds {
		key.States, key.Loop, key.Last = append(key.States, api.Looping), new(l.Loop), l.slowed
	}
	if r := c.retries[name]; r != nil {
		key.Last, key.Failures, key.Error = r.last, r.failures, r.err
		if r.failures > 0 {
			key.States = append(key.States, api.Failing)
		}
		if r.backingOff && !running {
			key.States = append(key.States, api.BackingOff)
		}
	}
	if running {
		key.States, key.Last, key.Running = append(key.States, api.Running), began, max(0, now.Sub(began).Seconds())
	}
	return key
}

// urgency ranks keys. It leaves out that one happens to be running, so that a list holds still.
type urgency int

const (
	looping urgency = iota
	stuck
	failing
	normal
)

func urgencyOf(key *api.Key) urgency {
	switch {
	case key.Loop != nil:
		return looping
	case key.Running >= stuckAfter.Seconds():
		return stuck
	case key.Failures > 0:
		return failing
	default:
		return normal
	}
}

// mostUrgent returns the first keys by urgency and name, and never nil.
func mostUrgent(keys []api.Key, limit int) []api.Key {
	order := make([]*api.Key, len(keys))
	for i := range keys {
		order[i] = &keys[i]
	}
	slices.SortFunc(order, func(a, b *api.Key) int {
		if c := cmp.Compare(urgencyOf(a), urgencyOf(b)); c != 0 {
			return c
		}
		return cmp.Or(strings.Compare(a.Cluster, b.Cluster), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name), strings.Compare(a.Controller, b.Controller))
	})
	first := make([]api.Key, min(limit, len(keys)))
	for i := range first {
		first[i] = *order[i]
	}
	return first
}

// findKeys returns the keys that have a state or are in entries, as far as wanted accepts them.
func (in *Inspector) findKeys(entries []*entry, now time.Time, wanted func(controller string, object api.Object) bool) []api.Key {
	type keyID struct{ controller, cluster, namespace, name string }
	var keys []api.Key
	seen := map[keyID]bool{}
	for _, c := range in.currentControllers() {
		for _, key := range c.activeKeys(now) {
			if wanted(key.Controller, key.Object) {
				keys = append(keys, key)
				seen[keyID{key.Controller, key.Cluster, key.Namespace, key.Name}] = true
			}
		}
	}
	for _, e := range entries {
		s := &e.subject
		if s.source != nil {
			continue
		}
		id, object := keyID{s.controller.name, s.key.Cluster, s.key.Namespace, s.key.Name}, s.controller.object(s.key)
		if wanted(id.controller, object) && !seen[id] {
			keys = append(keys, api.Key{Controller: id.controller, Object: object, Last: e.at})
			seen[id] = true
		}
	}
	return keys
}

// keyQuery selects keys. An empty field selects all.
type keyQuery struct {
	controller string
	cluster    *string // "" is the manager's
	state      api.State
	text       string // words, each of which is the kind or part of the cluster, namespace or name
	limit      int
}

func (in *Inspector) keys(q keyQuery) api.Keys {
	var entries []*entry
	if q.state == "" {
		entries = in.history.snapshot()
	}
	now, words := time.Now(), strings.Fields(strings.ToLower(strings.ReplaceAll(q.text, "/", " ")))
	keys := in.findKeys(entries, now, func(controller string, o api.Object) bool {
		if q.controller != "" && controller != q.controller || q.cluster != nil && o.Cluster != *q.cluster {
			return false
		}
		return !slices.ContainsFunc(words, func(word string) bool {
			return !strings.Contains(strings.ToLower(o.Name), word) && !strings.Contains(o.Namespace, word) &&
				!strings.Contains(strings.ToLower(o.Cluster), word) && !strings.EqualFold(o.Kind.Kind, word)
		})
	})
	if q.state != "" {
		keys = slices.DeleteFunc(keys, func(key api.Key) bool { return !slices.Contains(key.States, q.state) })
	}
	return api.Keys{Now: now, Total: len(keys), Keys: mostUrgent(keys, q.limit)}
}
