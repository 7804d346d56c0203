package informer

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/raw"
)

func TestAStuckHandlersBacklogIsBoundedAndStillAddsUp(t *testing.T) {
	t.Parallel()
	const objects, events = 7, 10 * mergingDepth
	s, b := store.New(store.Options{Compressor: &compress.Compressor{}}), &backlog{}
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
		item := &raw.Item{Object: raw.Object{Data: fmt.Appendf(nil, `{"metadata":{"name":"o%d","resourceVersion":"%d"}}`, version%objects, version)}}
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
		if limit := mergingDepth + objects + 3*deletes; b.live > limit {
			t.Fatalf("%d events wait, want at most %d", b.live, limit)
		}
	}
	take(events)
	for _, r := range s.Watched() {
		if known[r.Key()] != r {
			t.Errorf("the handler's %s is not the store's", r.Key())
		}
	}
	if b.latest != nil || b.entries.first != nil && cap(b.entries.first.items) > idleRoom {
		t.Error("the empty backlog keeps its memory")
	}
}

func TestABacklogOfCreatesAndDeletesIsBoundedAndMarksItsGap(t *testing.T) {
	t.Parallel()
	s, b := store.New(store.Options{Compressor: &compress.Compressor{}}), &backlog{}
	rng := rand.New(rand.NewPCG(1, 2))
	exists, known := []int{}, map[types.NamespacedName]*store.Record{}
	untold := false // an object was dropped since the last entry with a gap
	take := func(n int) {
		for ; n > 0; n-- {
			e, ok := b.pop()
			switch untold = untold && !e.gap; {
			case !ok:
				return
			case (known[e.key()] == nil) != (e.Old == nil):
				t.Fatalf("a change of %s doesn't follow from the one before", e.key())
			case e.New == nil:
				delete(known, e.key())
			default:
				known[e.key()] = e.New
			}
		}
	}
	const objects, events = 100, 100_000
	for version := 1; version <= events; version++ {
		name, deleted := version, false
		if i := rng.IntN(objects); i >= len(exists) {
			exists = append(exists, name)
		} else if name, deleted = exists[i], rng.IntN(2) == 0; deleted {
			exists = slices.Delete(exists, i, i+1)
		}
		item := &raw.Item{Object: raw.Object{Data: fmt.Appendf(nil, `{"metadata":{"name":"o%d","resourceVersion":"%d"}}`, name, version)}}
		if err := item.Object.Scan(&item.Meta); err != nil {
			t.Fatal(err)
		}
		before := b.live
		b.push(entry{Change: s.Apply(nil, item, deleted)[0]}, nil, nil)
		untold = untold || b.live < before
		if waiting, limit := b.entries.len+b.overflow.Len(), mergingDepth+3*maxBrief+5*objects; waiting > limit || len(b.latest) > objects {
			t.Fatalf("%d events of %d objects wait, want at most %d", waiting, len(b.latest), limit)
		}
		if version == events/2 {
			take(mergingDepth + maxBrief)
		}
	}
	if take(events); untold || len(known) != s.Len() || b.live+b.briefs+b.gaps != 0 {
		t.Errorf("the handler has %d of %d objects, and a gap is untold: %t", len(known), s.Len(), untold)
	}
}

func TestNoUpdateOvertakesTheCreateFromANamespaceThatJoinedAgain(t *testing.T) {
	t.Parallel()
	s, b := store.New(store.Options{Compressor: &compress.Compressor{}}), &backlog{}
	next := func(version int) store.Change {
		item := &raw.Item{Object: raw.Object{Data: fmt.Appendf(nil, `{"metadata":{"name":"a","resourceVersion":"%d"}}`, version)}}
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
