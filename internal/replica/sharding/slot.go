// Package sharding divides the keys of one controller among the replicas that run it, or
// the namespaces for all of a manager's sharded controllers.
//
// Keys, or namespaces, hash to slots. A replica becomes a member by creating a Lease of its
// own, in which it reports the slots that it holds. The leader keeps another Lease with the
// assignment: who is to hold what. A slot is first taken from its holder, and is given to
// another only when the holder has reported it idle or its Lease has run out. When B joins A:
//
//	epoch 4  A has 0-1023                        B creates its Lease
//	epoch 5  A has 0-511, and yields 512-1023    A starts no more reconciles there, finishes the
//	                                             running ones, and reports that it holds 0-511
//	epoch 6  A has 0-511, and B has 512-1023     B waits until its caches show A's writes, and
//	                                             then opens the slots to reconciles
//
// Namespaces move in the same way. There B also lists the objects of its new slots before it opens
// them, and A drops them. Since that costs more, shares are less even and move less often.
//
// The decisions are made by [assignment.next], [planner], [liveness] and [slotState], which do no I/O and
// read no clock. [Group] carries them out. Writes of the assignment are conditional, so a
// former leader that still writes can't give a slot twice. The election is trusted for
// two things: the slots of a former leader end with its term, and no replica that doesn't
// shard the controller can lead before the time that [Config.ReservedUntil] gives.
package sharding

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"maps"
	"reflect"
	"sync"

	"github.com/vane/vane/internal/cache/slots"
)

// Slots is the number of slots to which keys hash. It and the hash are part of the stored format.
const Slots = 1024

// SlotOf returns the slot of a key whose type has passed [CheckKeyType].
func SlotOf[K comparable](key K) slots.Slot {
	hash := fnv.New64a()
	hash.Write(appendKey(make([]byte, 0, 128), reflect.ValueOf(key)))
	// FNV's low bits depend only on the bytes' low bits, and its high bits hardly on
	// the last bytes. Folding and multiplying lets every bit count.
	sum := hash.Sum64()
	return slots.Slot((sum ^ sum>>32) * 0x9e3779b97f4a7c15 >> 32 % Slots)
}

func appendKey(b []byte, v reflect.Value) []byte {
	switch {
	case v.Kind() == reflect.String:
		return append(append(b, v.String()...), 0)
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			b = appendKey(b, v.Field(i))
		}
		return b
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			b = appendKey(b, v.Index(i))
		}
		return b
	case v.CanInt():
		return binary.BigEndian.AppendUint64(b, uint64(v.Int()))
	case v.CanUint():
		return binary.BigEndian.AppendUint64(b, v.Uint())
	case v.Bool():
		return append(b, 1)
	}
	return append(b, 0)
}

// CheckKeyType refuses a type whose equal values could differ between processes.
func CheckKeyType(t reflect.Type) error {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			if err := CheckKeyType(field.Type); err != nil {
				return fmt.Errorf("field %s: %w", field.Name, err)
			}
		}
	case t.Kind() == reflect.Array:
		return CheckKeyType(t.Elem())
	case t.Kind() != reflect.String && t.Kind() != reflect.Bool && !zero.CanInt() && !zero.CanUint():
		return fmt.Errorf("%s does not hash alike in every replica; use strings, integers and booleans", t)
	}
	return nil
}

// recentPerSlot is how many keys with one [SlotOf] Recent is sure to have. It has at most twice that.
const recentPerSlot = 128

// Recent remembers the keys that were last noted, so that they can be queued if this replica
// gets their slots. It goes by the key's own hash, so that one namespace may use all of its room.
// The zero value is ready, and safe for concurrent use.
type Recent[K comparable] struct {
	buckets [Slots]struct {
		sync.Mutex
		newer, older map[K]struct{} // no key is in both
	}
}

// Note remembers key, and returns how many others it forgot to make room.
func (r *Recent[K]) Note(key K) (forgotten int) {
	b := &r.buckets[SlotOf(key)]
	b.Lock()
	defer b.Unlock()
	if _, known := b.newer[key]; known {
		return 0
	}
	delete(b.older, key)
	if b.newer == nil || len(b.newer) == recentPerSlot {
		forgotten = len(b.older)
		b.newer, b.older = map[K]struct{}{}, b.newer
	}
	b.newer[key] = struct{}{}
	return forgotten
}

// Forget drops the keys that match.
func (r *Recent[K]) Forget(match func(K) bool) {
	r.each(func(keys map[K]struct{}) {
		maps.DeleteFunc(keys, func(key K, _ struct{}) bool { return match(key) })
	})
}

// Keys returns the remembered keys that match.
func (r *Recent[K]) Keys(match func(K) bool) (matching []K) {
	r.each(func(keys map[K]struct{}) {
		for key := range keys {
			if match(key) {
				matching = append(matching, key)
			}
		}
	})
	return matching
}

func (r *Recent[K]) each(visit func(keys map[K]struct{})) {
	for i := range r.buckets {
		b := &r.buckets[i]
		b.Lock()
		visit(b.older)
		visit(b.newer)
		b.Unlock()
	}
}
