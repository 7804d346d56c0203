package store

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/compactjson"
	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/raw"
)

var seed = maphash.MakeSeed()

// Version is a resourceVersion. Those of one resource can be ordered, unless the
// server, an aggregated one, doesn't use numbers.
type Version uint64

// NoVersion stands for a version that is missing or unknown.
const NoVersion Version = 0

// opaque marks a Version that is the hash of some text.
const opaque Version = 1 << 63

// ParseVersion reads a resourceVersion.
func ParseVersion(text string) Version {
	if text == "" {
		return NoVersion
	}
	if n, err := strconv.ParseUint(text, 10, 63); err == nil && '1' <= text[0] && text[0] <= '9' {
		return Version(n)
	}
	return Version(maphash.String(seed, text)) | opaque
}

// Ordered reports whether v can be compared with other ordered versions.
func (v Version) Ordered() bool { return v != NoVersion && v&opaque == 0 }

// uidHash is the hash of a UID.
type uidHash uint64

// noObject is the hash of no UID.
const noObject uidHash = 0

func hashUID(uid []byte) uidHash { return uidHash(maphash.Bytes(seed, uid)>>(64-8*hashSize)) | 1 }

// Record is one version of an object. It is immutable, so reads and events share it, and is never copied.
// Its header is the hash of the UID, and the version as a uvarint.
type Record compress.Compressed

// hashSize is the number of bytes kept of a UID's hash. It is only ever compared with
// that of another object of the same name.
const hashSize = 6

// traits are the part of a record that its siblings mostly have too.
type traits struct {
	encoding raw.Encoding
	altered  Altered
	symbols  *compactjson.Symbols
	outcome  *Outcome
}

func (r *Record) compressed() *compress.Compressed { return (*compress.Compressed)(r) }

func (r *Record) traits() traits { return r.compressed().Traits().(traits) }

func (r *Record) uid() uidHash {
	var hash [8]byte
	copy(hash[:], r.compressed().Header()[:hashSize])
	return uidHash(binary.LittleEndian.Uint64(hash[:]))
}

// Outcome is what a transform made of an object, where bytes can't hold it.
type Outcome struct {
	Object runtime.Object
	Err    error
}

// keySize is room for most keys.
const keySize = 128

// appendKey appends "namespace/name", which orders keys as the server does.
func appendKey(dst []byte, key types.NamespacedName) []byte {
	return append(append(append(dst, key.Namespace...), '/'), key.Name...)
}

// appendKey appends the object's key, as the function of that name does.
func (r *Record) appendKey(dst []byte) []byte {
	start, end := r.compressed().Key()
	return append(append(dst, start...), end...)
}

// Key returns the object's namespace and name. It allocates them.
func (r *Record) Key() (key types.NamespacedName) {
	start, end := r.compressed().Key()
	key.Namespace, key.Name, _ = strings.Cut(string(start)+string(end), "/")
	return key
}

// hasKey reports whether key is the object's.
func (r *Record) hasKey(key types.NamespacedName) bool {
	text, n := r.appendKey(make([]byte, 0, keySize)), len(key.Namespace)
	return len(text) > n && string(text[:n]) == key.Namespace && text[n] == '/' && string(text[n+1:]) == key.Name
}

// Version returns the object's resourceVersion.
func (r *Record) Version() Version {
	version, _ := binary.Uvarint(r.compressed().Header()[hashSize:])
	return Version(version)
}

// Outcome returns nil for a record whose bytes are the object.
func (r *Record) Outcome() *Outcome { return r.traits().outcome }

// Altered is how much of an object a transform has changed. The rest of its bytes are the server's.
type Altered uint8

// The parts that a transform may change.
const (
	// Nothing also stands for the loss of the managedFields, which the server keeps in spite of a write.
	Nothing Altered = iota
	Metadata
	Anything
)

// Altered returns what a transform has changed.
func (r *Record) Altered() Altered { return r.traits().altered }

// SameObject reports whether both records have one UID.
func (r *Record) SameObject(other *Record) bool { return r.uid() == other.uid() }

// Decompress returns the object's bytes, which are valid as long as buf is.
func (r *Record) Decompress(buf *compress.Buffer) raw.Object {
	t := r.traits()
	return raw.Object{Encoding: t.encoding, Data: r.compressed().Decompress(buf), Symbols: t.symbols}
}

// Size returns about the number of the object's bytes.
func (r *Record) Size() int { return r.compressed().Size() }

// Scan passes the object's metadata to use, which must not keep it.
func (r *Record) Scan(use func(*raw.Meta)) {
	buf := compress.NewBuffer()
	defer buf.Release()
	meta := raw.Meta{Labels: make([]raw.Label, 0, 8)}
	// The same bytes were scanned when the record was made.
	_ = r.Decompress(buf).ForScan().Scan(&meta)
	use(&meta)
}

// lingersAfter reports whether r, which may be nil, is a later version that waits for its removal.
func (r *Record) lingersAfter(version Version) (lingers bool) {
	if r != nil && r.Version() > version {
		r.Scan(func(meta *raw.Meta) { lingers = meta.Lingers() })
	}
	return lingers
}

// is reports whether the item is the version that r holds.
func (r *Record) is(item *raw.Item) bool {
	return r != nil && r.Version() != NoVersion &&
		r.Version() == ParseVersion(string(item.Meta.ResourceVersion)) && r.uid() == hashUID(item.Meta.UID)
}

// holds reports whether r was made of data, which is JSON or protobuf.
func (r *Record) holds(data []byte) bool {
	buf := compress.NewBuffer()
	defer buf.Release()
	object := r.Decompress(buf)
	if object.Encoding != raw.CompactJSON {
		return bytes.Equal(object.Data, data)
	}
	scratch := scratches.Get().(*scratch)
	defer scratches.Put(scratch)
	var reader compactjson.Reader
	reader.Reset(object.Data, object.Symbols)
	scratch.text = reader.AppendJSON(scratch.text[:0])
	return bytes.Equal(scratch.text, data)
}

func sameBytes(a, b *Record) bool {
	buf := compress.NewBuffer()
	defer buf.Release()
	return a.holds(b.Decompress(buf).AsJSON().Data)
}

// Transform changes an object before it is stored. It returns the bytes to store, an Outcome
// if they don't tell all, and what it has changed.
type Transform func(raw.Object) (raw.Object, *Outcome, Altered)

func keyOf(item *raw.Item) types.NamespacedName {
	return types.NamespacedName{Namespace: string(item.Meta.Namespace), Name: string(item.Meta.Name)}
}

type scratch struct {
	header [hashSize + binary.MaxVarintLen64]byte
	key    [keySize]byte
	text   []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// arrival is how an item has come.
type arrival bool

const alone, inList arrival = false, true

// newRecord transforms and compresses an item, but returns known, which may be nil, if that has the
// same content. It takes no lock of the store.
func (s *Store) newRecord(item *raw.Item, known *Record, came arrival) *Record {
	meta, object := &item.Meta, item.Object
	var t traits
	if s.transform != nil {
		object, t.outcome, t.altered = s.transform(object)
	}
	if known != nil && t.outcome == nil && known.Outcome() == nil && known.holds(object.Data) {
		return known
	}
	scratch := scratches.Get().(*scratch)
	defer scratches.Put(scratch)
	header := binary.LittleEndian.AppendUint64(scratch.header[:0], uint64(hashUID(meta.UID)))[:hashSize]
	header = binary.AppendUvarint(header, uint64(ParseVersion(string(meta.ResourceVersion))))
	key := append(append(append(scratch.key[:0], meta.Namespace...), '/'), meta.Name...)

	// A transform may alter some siblings and not others.
	family := family(meta) + uint64(t.altered)
	if t.encoding = object.Encoding; t.encoding == raw.JSON {
		t.encoding = raw.CompactJSON
		scratch.text, t.symbols = s.compressor.Vocabulary.Append(scratch.text[:0], object.Data, family)
		object.Data = scratch.text
	}
	return (*Record)(s.compressor.Compress(&compress.Object{Family: family, Key: key, Header: header, Data: object.Data, Listed: came == inList}, t))
}

// family guesses which objects are alike: those of one controller, or else those
// whose names differ only at the end.
func family(meta *raw.Meta) uint64 {
	stem := meta.GenerateName
	if len(stem) == 0 {
		stem = meta.Name[:max(0, bytes.LastIndexAny(meta.Name, "-."))]
	}
	switch {
	case len(meta.Controller) > 0:
		return maphash.Bytes(seed, meta.Controller)
	case len(stem) > 0:
		return maphash.Bytes(seed, stem) + 31*maphash.Bytes(seed, meta.Namespace)
	default:
		// Such as the ConfigMap of one name in every namespace.
		return maphash.Bytes(seed, meta.Name)
	}
}

// KeyOf returns the key of the object with that UID, if it is visible. It searches the whole store.
func (s *Store) KeyOf(uid types.UID) (key types.NamespacedName, found bool) {
	hash := hashUID([]byte(uid))
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, r := range s.table.all() {
		if r.uid() == hash {
			return r.Key(), true
		}
	}
	return key, false
}
