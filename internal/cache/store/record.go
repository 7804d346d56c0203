package store

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"strconv"
	"sync"
	"unique"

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

// Record is one version of an object. It is immutable, so reads and events share it.
type Record struct {
	// Its header is the hash of the UID, the version as a uvarint, and the name.
	compressed compress.Compressed
	common     unique.Handle[common]
}

// hashSize is the number of bytes kept of a UID's hash. It is only ever compared with
// that of another object of the same name.
const hashSize = 6

// common is the part of a record that it shares with many others.
type common struct {
	namespace string
	encoding  raw.Encoding
	symbols   *compactjson.Symbols
	outcome   *Outcome
	altered   Altered
}

func (r *Record) uid() uidHash {
	var hash [8]byte
	copy(hash[:], r.compressed.Header()[:hashSize])
	return uidHash(binary.LittleEndian.Uint64(hash[:]))
}

func (r *Record) versionAndName() (version Version, name string) {
	rest := r.compressed.Header()[hashSize:]
	for i := 0; ; i++ {
		if version |= Version(rest[i]&0x7f) << (7 * i); rest[i] < 0x80 {
			return version, rest[i+1:]
		}
	}
}

// Outcome is what a transform made of an object, where bytes can't hold it.
type Outcome struct {
	Object runtime.Object
	Err    error
}

// Key returns the object's namespace and name.
func (r *Record) Key() types.NamespacedName {
	_, name := r.versionAndName()
	return types.NamespacedName{Namespace: r.common.Value().namespace, Name: name}
}

// Version returns the object's resourceVersion.
func (r *Record) Version() Version {
	version, _ := r.versionAndName()
	return version
}

// Outcome returns nil for a record whose bytes are the object.
func (r *Record) Outcome() *Outcome { return r.common.Value().outcome }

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
func (r *Record) Altered() Altered { return r.common.Value().altered }

// SameObject reports whether both records have one UID.
func (r *Record) SameObject(other *Record) bool { return r.uid() == other.uid() }

// Decompress returns the object's bytes, which are valid as long as buf is.
func (r *Record) Decompress(buf *compress.Buffer) raw.Object {
	c := r.common.Value()
	return raw.Object{Encoding: c.encoding, Data: r.compressed.Decompress(buf), Symbols: c.symbols}
}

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
	text := compactScratch.Get().(*[]byte)
	defer compactScratch.Put(text)
	var reader compactjson.Reader
	reader.Reset(object.Data, object.Symbols)
	*text = reader.AppendJSON((*text)[:0])
	return bytes.Equal(*text, data)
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

var compactScratch = sync.Pool{New: func() any { return new([]byte) }}

// newRecord transforms and compresses an item. It takes no lock of the store.
func (s *Store) newRecord(item *raw.Item) *Record { return s.recordUnless(nil, item) }

// recordUnless is newRecord, but returns known if that has the same content.
func (s *Store) recordUnless(known *Record, item *raw.Item) *Record {
	meta, object := &item.Meta, item.Object
	c := common{namespace: string(meta.Namespace)}
	if s.transform != nil {
		object, c.outcome, c.altered = s.transform(object)
	}
	if known != nil && c.outcome == nil && known.Outcome() == nil && known.holds(object.Data) {
		return known
	}
	uid := hashUID(meta.UID)
	header := binary.LittleEndian.AppendUint64(make([]byte, 0, 128), uint64(uid))[:hashSize]
	header = append(binary.AppendUvarint(header, uint64(ParseVersion(string(meta.ResourceVersion)))), meta.Name...)

	family := family(meta)
	if c.encoding = object.Encoding; c.encoding == raw.JSON {
		c.encoding = raw.CompactJSON
		scratch := compactScratch.Get().(*[]byte)
		defer compactScratch.Put(scratch)
		*scratch, c.symbols = s.compressor.Vocabulary.Append((*scratch)[:0], object.Data, family)
		object.Data = *scratch
	}
	return &Record{s.compressor.Compress(family, uint32(uid>>1), header, object.Data), unique.Make(c)}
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
	for _, r := range s.table.in("") {
		if r.uid() == hash {
			return r.Key(), true
		}
	}
	return key, false
}
