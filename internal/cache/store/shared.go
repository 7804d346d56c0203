package store

import (
	"hash/maphash"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// sharedObjects are the decoded objects that reads have asked to share.
type sharedObjects struct {
	mu    sync.Mutex
	lists []sharedList
}

type sharedList struct {
	decoder Decoder
	byBlock []*[blockSize]sharedObject // nil for a block that has none
}

// sharedObject counts only while the table has its record in that row.
type sharedObject struct {
	record *Record
	object runtime.Object
	// keyHash has a secret seed, and is too long for two keys to meet. With it a read needs
	// nothing of the record, and fetching that would be a third of its time.
	keyHash uint64
	read    bool // since the last AgeShared
}

// listOf makes the list if need be. The caller holds mu.
func (o *sharedObjects) listOf(decoder Decoder) *sharedList {
	i := slices.IndexFunc(o.lists, func(l sharedList) bool { return l.decoder == decoder })
	if i < 0 {
		i, o.lists = len(o.lists), append(o.lists, sharedList{decoder: decoder})
	}
	return &o.lists[i]
}

// get returns the object in a row, if that is of the given record and key.
func (o *sharedObjects) get(decoder Decoder, at row, r *Record, keyHash uint64) runtime.Object {
	o.mu.Lock()
	defer o.mu.Unlock()
	blocks := o.listOf(decoder).byBlock
	if int(at.block()) >= len(blocks) || blocks[at.block()] == nil {
		return nil
	}
	entry := &blocks[at.block()][at.offset()]
	if entry.record != r || entry.keyHash != keyHash {
		return nil
	}
	entry.read = true
	return entry.object
}

func (o *sharedObjects) set(decoder Decoder, at row, entry sharedObject) {
	o.mu.Lock()
	defer o.mu.Unlock()
	l, b := o.listOf(decoder), at.block()
	for int(b) >= len(l.byBlock) {
		l.byBlock = append(l.byBlock, nil)
	}
	if l.byBlock[b] == nil {
		l.byBlock[b] = new([blockSize]sharedObject)
	}
	l.byBlock[b][at.offset()] = entry
}

// GetShared returns what Share has given for the visible record of key. It may miss, and then returns nil.
func (s *Store) GetShared(key types.NamespacedName, decoder Decoder) (*Record, runtime.Object) {
	return s.findShared(maphash.Bytes(seed, appendKey(make([]byte, 0, keySize), key)), decoder)
}

func (s *Store) findShared(keyHash uint64, decoder Decoder) (*Record, runtime.Object) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for at := range s.table.keys.candidates(uint32(keyHash)) {
		if object := s.shared.get(decoder, at, s.table.records[at], keyHash); object != nil {
			return s.table.records[at], object
		}
	}
	return nil, nil
}

// Share returns the object of r, which nobody may change. It is decoded once for as long
// as r is visible, is read, and stays in its row.
func (s *Store) Share(r *Record, decoder Decoder) (runtime.Object, error) {
	keyHash := maphash.Bytes(seed, r.appendKey(make([]byte, 0, keySize)))
	if known, object := s.findShared(keyHash, decoder); known == r {
		return object, nil
	}
	object, err := decoder.Decode(r)
	if err != nil {
		return nil, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for at := range s.table.keys.candidates(uint32(keyHash)) {
		if s.table.records[at] == r {
			s.shared.set(decoder, at, sharedObject{r, object, keyHash, true})
		}
	}
	return object, nil
}

// AgeShared drops the shared objects that have gone unread since its last call.
func (s *Store) AgeShared() {
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	s.shared.lists = slices.DeleteFunc(s.shared.lists, func(l sharedList) bool {
		unused := true
		for b, entries := range l.byBlock {
			if entries != nil && age(entries[:]) {
				unused = false
			} else {
				l.byBlock[b] = nil
			}
		}
		return unused
	})
}

// age empties the entries that were not read, and reports whether any is left.
func age(entries []sharedObject) (left bool) {
	for i := range entries {
		if entry := &entries[i]; entry.read {
			entry.read, left = false, true
		} else {
			*entry = sharedObject{}
		}
	}
	return left
}
