package sharding

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/slots"
)

func TestHashOfKeysIsPartOfTheFormat(t *testing.T) {
	type mixed struct {
		Cluster string
		Port    uint16
		Offset  int
		Flags   [2]bool
	}
	got := []slots.Slot{
		SlotOf(types.NamespacedName{Namespace: "shop", Name: "web"}),
		SlotOf(types.NamespacedName{Namespace: "sho", Name: "pweb"}),
		SlotOf(mixed{"east", 443, -1, [2]bool{true, false}}),
	}
	if diff := cmp.Diff([]slots.Slot{928, 186, 992}, got); diff != "" {
		t.Errorf("replicas of two releases would both hold a key:\n%s", diff)
	}
}

func TestSimilarKeysSpreadEvenly(t *testing.T) {
	const keys, replicas = 100_000, 16
	var shares [replicas]int
	for i := range keys {
		shares[SlotOf(types.NamespacedName{Namespace: "shop", Name: fmt.Sprint("web-", i)})*replicas/Slots]++
	}
	if even := keys / replicas; slices.Min(shares[:]) < even*95/100 || slices.Max(shares[:]) > even*105/100 {
		t.Errorf("the replicas get %v", shares)
	}
}

func TestKeyTypesThatDifferBetweenProcessesAreRefused(t *testing.T) {
	for _, bad := range []reflect.Type{
		reflect.TypeFor[*string](), reflect.TypeFor[error](), reflect.TypeFor[float64](), reflect.TypeFor[struct{ C [1]chan int }](),
	} {
		if CheckKeyType(bad) == nil {
			t.Errorf("%s is accepted", bad)
		}
	}
}

func TestRecentKeepsTheLastKeysOfEachSlotWithinItsBound(t *testing.T) {
	var r Recent[int]
	crowded := func(key int) bool { return SlotOf(key) == SlotOf(0) }
	var noted []int
	r.Note(-1)
	for key, forgotten := 0, 0; len(noted) < 1000; key++ {
		if !crowded(key) {
			continue
		}
		noted = append(noted, key)
		forgotten += r.Note(key) + r.Note(0)
		keys := r.Keys(crowded)
		if len(keys) > 2*recentPerSlot || len(keys)+forgotten != len(noted) || !slices.Contains(keys, 0) || !slices.Contains(keys, noted[max(0, len(noted)-recentPerSlot+1)]) {
			t.Fatalf("after key %d, %d are forgotten and these are kept: %v", key, forgotten, keys)
		}
	}
	if diff := cmp.Diff([]int{-1}, r.Keys(func(key int) bool { return !crowded(key) })); diff != "" {
		t.Error(diff)
	}
}
