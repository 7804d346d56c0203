package compress

import (
	"math/rand/v2"
	"sync"
	"weak"

	"github.com/klauspost/compress/s2"
)

const (
	// A dictionary costs up to 64 KB, so the first is tried when
	// this many bytes have been stored without one. Later trials come at doubling
	// distances, up to lastTrial.
	firstTrial = 48 << 10
	lastTrial  = 1 << 20

	maxSamples    = 96
	maxSampleSize = 32 << 10
	// Text that the dictionary already has in runs of this length is not added again.
	knownRun = 48
)

// dictionary is text that bases refer to. It is safe for concurrent use.
type dictionary struct {
	content []byte
	shared  bool // between clusters
	// The large tables that encoding adds belong to a twin of decoder,
	// which inUse keeps alive while objects keep coming.
	decoder *s2.Dict
	mu      sync.Mutex
	encoder weak.Pointer[s2.Dict]
	inUse   sync.Pool
}

// newContent returns that of an empty dictionary. s2 wants the offset of a first match
// ahead of the text, and room behind it.
func newContent() []byte { return make([]byte, 1, s2.MaxDictSize+32) }

// newDictionary returns nil if the content is too short.
func newDictionary(content []byte) *dictionary {
	content = append(make([]byte, 0, len(content)+32), content...)
	if decoder := s2.NewDict(content); decoder != nil {
		return &dictionary{content: content, decoder: decoder}
	}
	return nil
}

// encode compresses data into w.out. d may be nil, and listed is as in Object.
func (d *dictionary) encode(w *workspace, data []byte, listed bool) {
	if d == nil {
		w.out = s2.Encode(w.out, data)
		return
	}
	encoder := d.liveEncoder()
	d.inUse.Get()
	defer d.inUse.Put(encoder)
	if w.out = w.out[:cap(w.out)]; listed && len(data) < small {
		w.out = encoder.EncodeBetter(w.out, data)
	} else {
		w.out = encoder.Encode(w.out, data)
	}
}

func (d *dictionary) liveEncoder() *s2.Dict {
	d.mu.Lock()
	defer d.mu.Unlock()
	encoder := d.encoder.Value()
	if encoder == nil {
		encoder = s2.NewDict(d.content)
		d.encoder = weak.Make(encoder)
	}
	return encoder
}

// sizeOf returns what the bases would take with d, which may be nil.
func (d *dictionary) sizeOf(w *workspace, bases []*base) (size int) {
	for _, b := range bases {
		d.encode(w, b.decompress(&w.buf), true)
		size += len(w.out)
	}
	return size
}

// beats reports whether d, which may be nil, makes the bases clearly smaller than size.
func (d *dictionary) beats(w *workspace, bases []*base, size int) bool {
	return d != nil && d.sizeOf(w, bases) < size-size/8
}

// compressedSize returns what the bases take, or took while they were compressed.
func compressedSize(bases []*base) (size int) {
	for _, b := range bases {
		size += min(int(b.cost), b.form.Load().size())
	}
	return size
}

// alive returns the bases that have objects.
func alive(handles []weak.Pointer[base]) (bases []*base) {
	for _, handle := range handles {
		if b := handle.Value(); b != nil {
			bases = append(bases, b)
		}
	}
	return bases
}

// trainer keeps a dictionary that suits the objects of late.
type trainer struct {
	dict *dictionary // may be nil

	// samples is a uniform choice of the seen bases since the last trial.
	samples []weak.Pointer[base]
	seen    int
	stored  int // the size of those bases
	trialAt int
}

func (t *trainer) compress(w *workspace, o *Object) *form {
	dict := t.dict
	if len(o.Data) > maxDelta {
		dict = nil
	}
	dict.encode(w, o.Data, o.Listed)
	if len(w.out) > len(o.Data)-len(o.Data)/16 {
		return newForm(uncompressed, o.Key, o.Data)
	}
	return newForm(dict, o.Key, w.out)
}

// learn notes a new base, and tries a new dictionary when one is due.
func (t *trainer) learn(w *workspace, b weak.Pointer[base], size int) {
	if size > maxSampleSize {
		return
	}
	if t.seen++; len(t.samples) < maxSamples {
		t.samples = append(t.samples, b)
	} else if i := rand.IntN(t.seen); i < maxSamples {
		t.samples[i] = b
	}
	if t.stored += size; t.stored < max(t.trialAt, firstTrial) {
		return
	}
	t.trial(w)
	t.trialAt = min(2*t.stored, lastTrial)
	t.samples, t.seen, t.stored = t.samples[:0], 0, 0
}

// trial builds a dictionary from most samples, and adopts it if it compresses the others
// clearly better than they were compressed.
func (t *trainer) trial(w *workspace) {
	var heldOut []*base
	content, samples := newContent(), alive(t.samples)
	for i, b := range samples {
		if i%4 == 3 {
			heldOut = append(heldOut, b)
		} else {
			content = appendNovel(w, content, b.decompress(&w.buf))
		}
	}
	if dict := newDictionary(content); dict.beats(w, heldOut, compressedSize(heldOut)) {
		t.adopt(w, dict, samples)
	}
}

// adopt takes a new dictionary, and gives it to the samples. They are most of a small kind's bases.
func (t *trainer) adopt(w *workspace, dict *dictionary, samples []*base) {
	t.dict = dict
	for _, b := range samples {
		f := b.form.Load()
		if f.Head == uncompressed {
			continue
		}
		dict.encode(w, f.decompress(&w.buf), true)
		if len(w.out) < f.size() {
			b.reform(dict, w.out)
		}
	}
}

// appendNovel appends the parts of sample that content lacks, as far as they fit.
func appendNovel(w *workspace, content, sample []byte) []byte {
	start, pos := 0, 0 // sample[start:pos] is novel, and not yet appended
	w.matched = nil
	w.matcher.reset(content)
	w.matcher.steps(sample, func(literal []byte, length, _ int) {
		pos += len(literal)
		if length >= knownRun || length == 0 {
			content = append(content, sample[start:min(pos, start+s2.MaxDictSize-len(content))]...)
			start = pos + length
		}
		pos += length
	})
	return content
}
