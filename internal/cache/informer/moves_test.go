package informer

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
)

var movingKey = types.NamespacedName{Namespace: "x", Name: "a"}

// moves is a server with one object, which goes at random between three partitions, none and
// deletion. Meanwhile watches lag, lists take a while, and responses come in any order.
type moves struct {
	*testing.T
	seed     uint64
	rng      *rand.Rand
	view     *View
	listener *Listener

	history   []*metav1.ObjectMeta // by version; nil while the object doesn't exist
	delivered [3]int
	listing   [3]bool
	responses []func()

	known *store.Record // to the handler
	heard store.Version // its last version
	floor store.Version // that of the last read, or of an own write that has returned
}

func TestAMovingObjectNeverGoesBackInReadsOrEvents(t *testing.T) {
	t.Parallel()
	for seed := range uint64(1000) {
		v, whole := unconnected()
		_, err := v.Repartition(configs("x;l=0;", "x;l=1;", "x;l=2;"), []*Partition{whole})
		l, handlerErr := v.AddHandler(toolscache.ResourceEventHandlerFuncs{}, toolscache.HandlerOptions{})
		if err := errors.Join(err, handlerErr); err != nil {
			t.Fatal(err)
		}
		m := &moves{T: t, seed: seed, rng: rand.New(rand.NewPCG(seed, 2)), view: v, listener: l, history: make([]*metav1.ObjectMeta, 2)}
		m.run()
	}
}

func (m *moves) run() {
	for i := range m.delivered {
		m.relist(i)
	}
	for range 60 {
		switch n := m.rng.IntN(16); {
		case n < 2:
			m.write()
		case n < 4:
			m.ownWrite()
		case n < 8:
			m.respond()
		case n < 15:
			m.deliver(min(m.rng.IntN(5), 2))
		default:
			m.relist(m.rng.IntN(3))
		}
		m.check()
	}
	for ; len(m.responses) > 0; m.check() {
		m.respond()
	}
	held := false
	for i, p := range m.view.Partitions() {
		for held = held || m.in(i, m.head()); m.delivered[i] < m.head(); m.check() {
			m.deliver(i)
		}
		p.store.Advance(store.Version(m.head()))
		p.store.SetExpiry(p.store.Begin(store.Everything), store.Version(m.head()))
	}
	if read := m.view.lookup(movingKey).Record; held != (m.known != nil) || read != m.known || held && read.Version() != store.Version(m.head()) {
		m.Fatalf("seed %d: a partition should hold version %d: %v; the handler knows %v, and a read gives %v", m.seed, m.head(), held, m.known, read)
	}
}

func (m *moves) head() int { return len(m.history) - 1 }

func (m *moves) in(partition, version int) bool {
	return m.history[version] != nil && m.history[version].Labels["l"] == strconv.Itoa(partition)
}

// item returns the object's state of one version, stamped with another.
func (m *moves) item(state, version int) *raw.Item {
	obj := corev1.ConfigMap{ObjectMeta: *m.history[state]}
	obj.ResourceVersion = strconv.Itoa(version)
	data, err := obj.Marshal()
	item := &raw.Item{Object: raw.Object{Encoding: raw.Protobuf, Data: data}}
	if err := errors.Join(err, item.Object.Scan(&item.Meta)); err != nil {
		m.Fatal(err)
	}
	return item
}

func (m *moves) write() {
	next := &metav1.ObjectMeta{
		Namespace: movingKey.Namespace, Name: movingKey.Name, UID: types.UID(strconv.Itoa(len(m.history))),
		Labels: map[string]string{"l": strconv.Itoa(m.rng.IntN(4))},
	}
	if last := m.history[m.head()]; last != nil && m.rng.IntN(6) == 0 {
		next = nil
	} else if last != nil {
		next.UID = last.UID
	}
	m.history = append(m.history, next)
}

func (m *moves) ownWrite() {
	request, before := m.view.BeginWrite(movingKey), m.history[m.head()]
	m.write()
	version, result := m.head(), &change.WriteResult{Outcome: change.Updated, Kind: m.view.Kind(), Key: movingKey}
	if m.history[version] == nil {
		result.Outcome, result.UID = change.Removed, before.UID
	} else {
		result.Item = m.item(version, version)
	}
	m.responses = append(m.responses, func() {
		m.view.FinishWrite(request, result)
		m.floor = max(m.floor, store.Version(version))
	})
}

func (m *moves) relist(i int) {
	if m.listing[i] {
		return
	}
	listing, version := m.view.Partitions()[i].BeginList(false), m.head()
	if m.listing[i] = true; m.in(i, version) {
		listing.Add(m.item(version, version))
	}
	m.responses = append(m.responses, func() {
		listing.Commit(strconv.Itoa(version))
		m.listing[i], m.delivered[i] = false, version
	})
}

func (m *moves) respond() {
	if len(m.responses) > 0 {
		i := m.rng.IntN(len(m.responses))
		m.responses[i]()
		m.responses = slices.Delete(m.responses, i, i+1)
	}
}

func (m *moves) deliver(i int) {
	if m.listing[i] || m.delivered[i] == m.head() {
		return
	}
	m.delivered[i]++
	switch p, version := m.view.Partitions()[i], m.delivered[i]; {
	case m.in(i, version):
		p.Apply(watch.Modified, m.item(version, version))
	case m.in(i, version-1):
		p.Apply(watch.Deleted, m.item(version-1, version))
	}
}

func (m *moves) check() {
	for e, ok := m.listener.backlog.pop(); ok; e, ok = m.listener.backlog.pop() {
		if e.reached != nil || e.StateUnknown && (m.known == nil || !m.known.SameObject(e.Old)) {
			continue // the second is the delete of an own write that only readers have seen
		}
		if (e.Old == nil) != (m.known == nil) || m.known != nil && !m.known.SameObject(e.Old) || e.New != nil && e.New.Version() <= m.heard {
			m.Fatalf("seed %d: after version %d, with the object known: %v, the handler got %+v", m.seed, m.heard, m.known != nil, e.Change)
		}
		if m.known = e.New; m.known != nil {
			m.heard = m.known.Version()
		}
	}
	waits := func(p *Partition) bool {
		return !p.health.Load().synced || len(p.store.Invalidated(store.Scope(movingKey))) > 0
	}
	if got := m.view.lookup(movingKey).Record; got != nil && !slices.ContainsFunc(m.view.Partitions(), waits) {
		if got.Version() < m.floor {
			m.Fatalf("seed %d: after version %d, a read gave %d", m.seed, m.floor, got.Version())
		}
		m.floor = got.Version()
	}
}
