package informer

import (
	"fmt"
	"math/rand/v2"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/encoding/raw"
)

// note counts its copies. One whose text is "careless" shares its tags with its copies.
type note struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Text string            `json:"text"`
	Tags map[string]string `json:"tags"`
}

var noteCopies int

func (n *note) DeepCopyObject() runtime.Object { panic("a read needs no such copy") }

func (n *note) DeepCopyInto(copied *note) {
	noteCopies++
	if *copied = *n; n.Text != "careless" {
		copied.Tags = map[string]string{"tag": n.Tags["tag"]}
	}
}

type notes struct {
	*View
	t       *testing.T
	text    string
	records []*store.Record
}

// newNotes is for tests that are not parallel, since they count what the whole process keeps.
func newNotes(t *testing.T, count int, text string) *notes {
	n := &notes{View: &View{Type: decode.For(schema.GroupVersionKind{Kind: "Note"}, &note{})}, t: t, text: text}
	s := store.New(store.Options{Compressor: &compress.Compressor{}})
	for i := range count {
		item := &raw.Item{Object: raw.Object{Data: fmt.Appendf(nil, `{"metadata":{"name":"n-%d","resourceVersion":"%d"},"text":%q,"tags":{"tag":"a"}}`, i, i+1, text)}}
		if err := item.Object.Scan(&item.Meta); err != nil {
			t.Fatal(err)
		}
		n.records = append(n.records, s.Apply(nil, item, false)[0].New)
	}
	n.hot.reads.Store(hotSlots - 1)
	t.Cleanup(func() {
		n.hot.clear()
		for deadline := time.Now().Add(time.Minute); hotBytes.Load() != 0; goruntime.GC() {
			if time.Now().After(deadline) {
				t.Fatalf("%d bytes of the budget are never given back", hotBytes.Load())
			}
		}
	})
	return n
}

// read reads at random, changes what it gets, and returns the share of reads that were copies.
func (n *notes) read(reads int) float64 {
	rng := rand.New(rand.NewPCG(1, 1))
	noteCopies = 0
	for range reads {
		i, got := rng.IntN(len(n.records)), &note{}
		if err := n.copyInto(n.records[i], got); err != nil || got.Name != fmt.Sprint("n-", i) || got.Text != n.text || got.Tags["tag"] != "a" || got.Kind != "Note" {
			n.t.Fatalf("note %d reads as %.200v, %v", i, got, err)
		}
		got.Tags["tag"] = "changed"
	}
	return float64(noteCopies) / float64(reads)
}

func TestOnlyObjectsWithManyOfTheReadsAreKeptDecoded(t *testing.T) {
	large := strings.Repeat("text ", 200_000)
	for name, c := range map[string]struct {
		count, reads int
		text         string
		least, most  float64
	}{
		"a small kind":        {50, 40_000, "short", 0.85, 1},
		"a large kind":        {5000, 10_000, "short", 0, 0},
		"one large object":    {1, 3 * hotStreak, large, 0.6, 1},
		"many large objects":  {8, 10 * hotStreak, large, 0, 0},
		"a careless DeepCopy": {1, 1000, "careless", 0, 0.001},
	} {
		t.Run(name, func(t *testing.T) {
			if share := newNotes(t, c.count, c.text).read(c.reads); share < c.least || share > c.most {
				t.Errorf("%.3f of the reads were copies, want %v to %v", share, c.least, c.most)
			}
		})
	}
}

func TestTwoObjectsOfOneSlotDontDisplaceEachOther(t *testing.T) {
	n := newNotes(t, 2*hotSlots, "short")
	var slots [hotSlots]hotSlot
	first, _ := slotOf(&slots, n.records[0])
	rival := slices.IndexFunc(n.records[1:], func(r *store.Record) bool { slot, _ := slotOf(&slots, r); return slot == first })
	for _, r := range []*store.Record{n.records[0], n.records[1+rival]} {
		for range 2 * hotStreak {
			if err := n.copyInto(r, &note{}); err != nil {
				t.Fatal(err)
			}
		}
	}
	if kept, _ := n.hot.get(n.records[0]); rival < 0 || kept == nil {
		t.Errorf("the first is no longer kept after reads of note %d", 1+rival)
	}
}

func TestAllViewsTogetherKeepToTheBudgetAndAChangeFreesIt(t *testing.T) {
	const size = 1 << 20
	var views []*notes
	kept := 0
	for range hotBudget/size + 2 {
		n := newNotes(t, 1, strings.Repeat("x", size))
		if views = append(views, n); n.read(hotStreak+2) > 0 {
			kept++
		}
	}
	if kept != hotBudget/size-1 {
		t.Errorf("%d objects of a little over %d bytes are kept", kept, size)
	}
	// The cleanups wait for the whole budget.
	for _, n := range views {
		n.hot.forget(n.records[0])
	}
}

// Each of these takes a few bytes in a record, and a map in an unstructured object.
func TestTheBudgetCountsWhatDecodingMakesOfAnObject(t *testing.T) {
	n := newNotes(t, 0, "")
	n.Type = decode.For(schema.GroupVersionKind{Kind: "Note"}, &unstructured.Unstructured{})
	s, rules := store.New(store.Options{Compressor: &compress.Compressor{}}), strings.Repeat(`{"port":1},`, 2000)
	heap := func() int64 {
		var stats goruntime.MemStats
		goruntime.GC()
		goruntime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for i := range 40 {
		item := &raw.Item{Object: raw.Object{Data: fmt.Appendf(nil, `{"kind":"Note","metadata":{"name":"n-%d","resourceVersion":"%d"},"rules":[%s{}]}`, i, i+1, rules)}}
		if err := item.Object.Scan(&item.Meta); err != nil {
			t.Fatal(err)
		}
		r := s.Apply(nil, item, false)[0].New
		for range hotStreak + 1 {
			if _, due := n.hot.get(r); due != nil {
				n.hot.offer(due, r, n.View)
			}
		}
	}
	with := heap()
	n.hot.clear()
	if kept := with - heap(); kept < hotBudget/2 || kept > hotBudget*5/4 {
		t.Errorf("the hot objects take %d bytes, with a budget of %d", kept, hotBudget)
	}
}
