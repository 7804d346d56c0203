package store

import (
	"fmt"
	"math/rand/v2"
	goruntime "runtime"
	"strconv"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/compress"
)

type countingDecoder struct{ decodes int }

func (d *countingDecoder) Decode(r *Record) (runtime.Object, error) {
	d.decodes++
	return objectOf(r), nil
}

// Rows move and are reused as objects come and go.
func TestASharedObjectIsAlwaysThatOfTheVisibleRecord(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	s, want := New(Options{Compressor: &compress.Compressor{}}), map[types.NamespacedName]*object{}
	decoders, hits := []*countingDecoder{{}, {}}, 0
	for version := 1; version < 20_000; version++ {
		o := &object{ObjectMeta: metav1.ObjectMeta{Namespace: pick(rng, "a", "b"), Name: fmt.Sprint(rng.IntN(200)), ResourceVersion: strconv.Itoa(version)}}
		key, decoder := keyOfObject(o), pick(rng, decoders...)
		switch rng.IntN(10) {
		case 0:
			s.Apply(nil, itemOf(o), true)
			delete(want, key)
		case 1:
			s.Apply(nil, itemOf(o), false)
			want[key] = o
		}
		record, shared := s.GetShared(key, decoder)
		if shared != nil {
			hits++
		} else if record = s.Get(key); record != nil {
			shared, _ = s.Share(record, decoder)
		}
		if got, _ := shared.(*object); record != s.Get(key) || !sameState(got, want[key]) {
			t.Fatalf("step %d: got %v, want %v", version, got, want[key])
		}
	}
	if hits < decoders[0].decodes+decoders[1].decodes {
		t.Errorf("only %d reads found their object", hits)
	}
}

func TestASharedObjectLastsWhileItIsRead(t *testing.T) {
	s, decoder := New(Options{Compressor: &compress.Compressor{}}), &countingDecoder{}
	record := s.Apply(nil, itemOf(&object{ObjectMeta: metav1.ObjectMeta{Name: "a", ResourceVersion: "1"}}), false)[0].New
	for range 3 {
		if _, err := s.Share(record, decoder); err != nil || decoder.decodes != 1 {
			t.Fatalf("%d decodes, %v", decoder.decodes, err)
		}
		s.AgeShared()
	}
	if s.AgeShared(); len(s.shared.lists) > 0 {
		t.Error("an object that nobody reads is kept")
	}
}

func TestSharingCostsWhatIsShared(t *testing.T) {
	s, _ := storeOfMembers(100 * blockSize)
	decoder, record := &countingDecoder{}, s.Get(keyOfObject(member(1, 1)))
	share := func() {
		if _, err := s.Share(record, decoder); err != nil {
			t.Fatal(err)
		}
	}
	objectOf(record) // fills the pools
	var before, after goruntime.MemStats
	goruntime.ReadMemStats(&before)
	share()
	goruntime.ReadMemStats(&after)
	if size := after.TotalAlloc - before.TotalAlloc; size > 10*uint64(s.Len()) {
		t.Errorf("sharing one of %d objects takes %d bytes", s.Len(), size)
	}
	if allocations := testing.AllocsPerRun(100, share); allocations > 0 {
		t.Errorf("finding it again takes %v allocations", allocations)
	}
}
