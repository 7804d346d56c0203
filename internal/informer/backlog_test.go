package informer

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/pack"
	"github.com/vane/vane/internal/store"
	"github.com/vane/vane/internal/wire"
)

func TestAStuckHandlersBacklogIsBoundedAndStillAddsUp(t *testing.T) {
	const objects, events = 7, 10 * mergingDepth
	s, b := store.New(store.Options{Packer: &pack.Packer{}}), &backlog{}
	known := map[types.NamespacedName]*store.Record{}
	take := func(n int) {
		for ; n > 0; n-- {
			e, ok := b.pop()
			switch {
			case !ok:
				return
			case e.New == nil:
				delete(known, e.Old.Key())
			case known[e.New.Key()] != e.Old:
				t.Fatalf("a change of %s doesn't follow from the one before", e.New.Key())
			case e.Old != nil && e.merged != (e.New.Version()-e.Old.Version() > objects):
				t.Fatalf("the change from %d to %d has merged=%t", e.Old.Version(), e.New.Version(), e.merged)
			default:
				known[e.New.Key()] = e.New
			}
		}
	}

	deletes := 0
	for version := 1; version <= events; version++ {
		item := &wire.Item{Object: wire.Object{Data: fmt.Appendf(nil, `{"metadata":{"name":"o%d","resourceVersion":"%d"}}`, version%objects, version)}}
		if err := item.Object.Scan(&item.Meta); err != nil {
			t.Fatal(err)
		}
		deleted := version%1000 == 0
		if deleted {
			deletes++
		}
		for _, c := range s.Apply(nil, item, deleted) {
			b.push(entry{Change: c}, nil, nil)
		}
		if version == events/2 {
			take(mergingDepth + 3)
		}
		if limit := mergingDepth + objects + 2*deletes; b.live > limit {
			t.Fatalf("%d events wait, want at most %d", b.live, limit)
		}
	}
	take(events)
	for _, r := range s.Watched() {
		if known[r.Key()] != r {
			t.Errorf("the handler's %s is not the store's", r.Key())
		}
	}
	if b.latest != nil || cap(b.entries) > sharingDepth {
		t.Error("the empty backlog keeps its memory")
	}
}

func TestNoUpdateOvertakesTheCreateFromANamespaceThatJoinedAgain(t *testing.T) {
	s, b := store.New(store.Options{Packer: &pack.Packer{}}), &backlog{}
	next := func(version int) store.Change {
		item := &wire.Item{Object: wire.Object{Data: fmt.Appendf(nil, `{"metadata":{"name":"a","resourceVersion":"%d"}}`, version)}}
		if err := item.Object.Scan(&item.Meta); err != nil {
			t.Fatal(err)
		}
		return s.Apply(nil, item, false)[0]
	}
	const rejoined = 2 * mergingDepth
	for version := 1; version < rejoined; version++ {
		b.push(entry{Change: next(version)}, nil, nil)
	}
	b.push(entry{Change: store.Change{New: next(rejoined).New}, initial: true}, nil, nil)
	b.push(entry{Change: next(rejoined + 1)}, nil, nil)

	var last store.Version
	for e, ok := b.pop(); ok; e, ok = b.pop() {
		last = e.New.Version()
	}
	if last != rejoined+1 {
		t.Errorf("the handler is left with version %d, want %d", last, rejoined+1)
	}
}
