package informer

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
)

// revision is one event in a server's history.
type revision struct {
	kind    watch.EventType
	key     store.Scope
	uid     string
	team    string
	version store.Version
}

func (r revision) item(t *testing.T) *raw.Item {
	item := &raw.Item{Object: raw.Object{Data: fmt.Appendf(nil,
		`{"metadata":{"namespace":%q,"name":%q,"uid":%q,"resourceVersion":"%d","labels":{"team":%q}}}`, r.key.Namespace, r.key.Name, r.uid, r.version, r.team)}}
	if err := item.Object.Scan(&item.Meta); err != nil {
		t.Fatal(err)
	}
	return item
}

// fed is an informer whose watch is the test.
type fed struct {
	*View
	partition *Partition
}

// newFed returns one that has listed nothing, at version 1.
func newFed(t *testing.T, config PartitionConfig) fed {
	v, whole := unconnected()
	added, err := v.Repartition([]PartitionConfig{config}, []*Partition{whole})
	if err != nil {
		t.Fatal(err)
	}
	added[0].BeginList(false).Commit("1")
	return fed{v, added[0]}
}

// deliver returns the event that handlers get.
func (f fed) deliver(t *testing.T, r revision) (e change.Event) {
	e.Old, e.New = newObjects(f.View, f.partition.store.Apply(nil, r.item(t), r.kind == watch.Deleted)[0]).sides()
	return e
}

func TestLagsStayFewAndCoverEveryEventThatIsNotShown(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		ahead, behind := newFed(t, PartitionConfig{}), newFed(t, PartitionConfig{})
		ahead.SetSiblings([]Sibling{{Informer: behind.Informer}})
		var undelivered []revision
		var lags Lags
		for version := store.Version(2); version < 300; version++ {
			r := revision{kind: watch.Modified, version: version}
			r.key = store.Scope{Namespace: fmt.Sprint(random.Uint64N(1 + seed%3)), Name: fmt.Sprint(random.Uint64N(1 + 3*seed))}
			if ahead.Has(r.key.Key()) && random.IntN(3) == 0 {
				r.kind = watch.Deleted
			}
			lags, undelivered = lags.Add(LagsBehind(ahead.deliver(t, r))), append(undelivered, r)
			if random.IntN(40) == 0 {
				for range random.IntN(len(undelivered)) {
					behind.deliver(t, undelivered[0])
					undelivered = undelivered[1:]
				}
				lags = lags.Remaining()
			}
			if len(lags) > maxLags+1 {
				t.Fatalf("seed %d: %d lags", seed, len(lags))
			}
			for _, r := range undelivered {
				if !slices.ContainsFunc(lags, func(l *lag) bool { return overlap(l.scope, r.key) && l.version >= r.version }) {
					t.Fatalf("seed %d: at version %d, nothing waits for %+v", seed, version, r)
				}
			}
		}
		for _, r := range undelivered {
			behind.deliver(t, r)
		}
		if left := lags.Remaining(); left != nil {
			t.Errorf("seed %d: %d lags outlast the watch's delay", seed, len(left))
		}
	}
}

func TestWhichEventsASiblingLagsBehind(t *testing.T) {
	key := store.Scope{Name: "a"}
	create := revision{watch.Added, key, "first", "red", 5}
	update, remove := revision{watch.Modified, key, "first", "red", 7}, revision{watch.Deleted, key, "first", "red", 7}
	namesake := revision{watch.Added, key, "other", "red", 3}
	ofTeam := func(team string) PartitionConfig {
		return PartitionConfig{Endpoint: listwatch.Endpoint{Labels: labels.SelectorFromSet(labels.Set{"team": team})}}
	}
	dropLabels := func(obj any) (any, error) {
		obj.(metav1.Object).SetLabels(nil)
		return obj, nil
	}
	for name, c := range map[string]struct {
		from, sibling PartitionConfig
		unsure        bool
		events, shown []revision
		want          bool
	}{
		"delivered":                 {events: []revision{create, update}, shown: []revision{create, update}},
		"delete of an unseen":       {events: []revision{create, remove}, want: true},
		"another name":              {sibling: PartitionConfig{Endpoint: listwatch.Endpoint{Fields: fields.OneTermEqualSelector("metadata.name", "b")}}, events: []revision{create}},
		"another team":              {sibling: ofTeam("blue"), events: []revision{create, remove}},
		"may have changed teams":    {from: ofTeam("red"), sibling: ofTeam("blue"), events: []revision{create, remove}, want: true},
		"a transform keeps labels":  {from: PartitionConfig{Transform: func(obj any) (any, error) { return obj, nil }}, sibling: ofTeam("blue"), events: []revision{create}},
		"a transform drops them":    {from: PartitionConfig{Transform: dropLabels}, sibling: ofTeam("blue"), events: []revision{create}, want: true},
		"unsure, same object":       {unsure: true, events: []revision{create, update}, shown: []revision{create}, want: true},
		"unsure, another cluster's": {unsure: true, events: []revision{create, update}, shown: []revision{namesake}},
		"unsure, perhaps successor": {unsure: true, events: []revision{create}, shown: []revision{namesake}, want: true},
	} {
		from, sibling := newFed(t, c.from), newFed(t, c.sibling)
		from.SetSiblings([]Sibling{{Informer: sibling.Informer, Unsure: c.unsure}})
		var last change.Event
		for _, r := range c.events {
			last = from.deliver(t, r)
		}
		for _, r := range c.shown {
			sibling.deliver(t, r)
		}
		if got := LagsBehind(last) != nil; got != c.want {
			t.Errorf("%s: lags is %t", name, got)
		}
	}
}

func TestMissedDeleteLagsUntilTheVersionOfItsRelist(t *testing.T) {
	from, sibling := newFed(t, PartitionConfig{}), newFed(t, PartitionConfig{})
	from.SetSiblings([]Sibling{{Informer: sibling.Informer}})
	create := revision{kind: watch.Added, key: store.Scope{Name: "a"}, version: 5}
	sibling.deliver(t, create)
	missed := change.Event{Old: from.deliver(t, create).New, StateUnknown: true}
	from.partition.BeginList(false).Commit("9")
	if lags := LagsBehind(missed); len(lags) != 1 || lags[0].version != 9 {
		t.Errorf("the lags are %+v", lags)
	}
}

func TestLagsKeepNoRemovedInformerAlive(t *testing.T) {
	from := newFed(t, PartitionConfig{})
	from.SetSiblings([]Sibling{{Informer: newFed(t, PartitionConfig{}).Informer}})
	lags := LagsBehind(from.deliver(t, revision{kind: watch.Added, key: store.Scope{Name: "a"}, version: 5}))
	from.SetSiblings(nil)
	if runtime.GC(); len(lags) != 1 || lags.Remaining() != nil {
		t.Errorf("of %d lags, %d remain", len(lags), len(lags.Remaining()))
	}
}
