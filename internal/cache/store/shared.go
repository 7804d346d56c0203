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
	byRow   []sharedObject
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

// at makes room for the entry if need be. The caller holds mu.
func (o *sharedObjects) at(decoder Decoder, at row, rows int) *sharedObject {
	i := slices.IndexFunc(o.lists, func(l sharedList) bool { return l.decoder == decoder })
	if i < 0 {
		i, o.lists = len(o.lists), append(o.lists, sharedList{decoder: decoder})
	}
	l := &o.lists[i]
	if missing := rows - len(l.byRow); missing > 0 {
		l.byRow = append(l.byRow, make([]sharedObject, missing)...)
	}
	return &l.byRow[at]
}

// GetShared returns what Share has given for the visible record of key. It may miss, and then returns nil.
func (s *Store) GetShared(key types.NamespacedName, decoder Decoder) (*Record, runtime.Object) {
	hash := maphash.Bytes(seed, AppendKey(make([]byte, 0, keySize), key))
	s.mu.RLock()
	defer s.mu.RUnlock()
	for at := range s.table.keys.candidates(uint32(hash)) {
		s.shared.mu.Lock()
		entry := s.shared.at(decoder, at, len(s.table.records))
		found := entry.keyHash == hash && entry.record == s.table.records[at]
		entry.read = entry.read || found
		record, object := entry.record, entry.object
		s.shared.mu.Unlock()
		if found {
			return record, object
		}
	}
	return nil, nil
}

// Share returns the object of r, which nobody may change. It is decoded once for as long as r is visible and read.
func (s *Store) Share(r *Record, decoder Decoder) (runtime.Object, error) {
	key := r.Key()
	if known, object := s.GetShared(key, decoder); known == r {
		return object, nil
	}
	object, err := decoder.Decode(r)
	if err != nil {
		return nil, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if at, found := s.table.keys.find(key, s.table.records); found && s.table.records[at] == r {
		s.shared.mu.Lock()
		defer s.shared.mu.Unlock()
		*s.shared.at(decoder, at, len(s.table.records)) = sharedObject{r, object, maphash.Bytes(seed, AppendKey(nil, key)), true}
	}
	return object, nil
}

// AgeShared drops the shared objects that have gone unread since its last call.
func (s *Store) AgeShared() {
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	s.shared.lists = slices.DeleteFunc(s.shared.lists, func(l sharedList) bool {
		unused := true
		for i := range l.byRow {
			if entry := &l.byRow[i]; entry.read {
				entry.read, unused = false, false
			} else {
				*entry = sharedObject{}
			}
		}
		return unused
	})
}
