package compress

import (
	"bytes"
	"math/rand/v2"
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

// trainer keeps a dictionary that suits the objects of late.
type trainer struct {
	// Bases hold dict only to be decoded. The large tables that encoding adds belong
	// to a twin with the same content, which lasts as long as a workspace.
	dict    *s2.Dict
	content []byte

	// samples is a uniform choice of the seen bases since the last trial.
	samples []weak.Pointer[base]
	seen    int
	stored  int // the size of those bases
	trialAt int
}

func (t *trainer) compress(w *workspace, data []byte) *base {
	var dict *s2.Dict
	if t.dict != nil && len(data) <= maxDelta {
		if dict = t.dict; w.encodes != t.dict {
			w.encoder, w.encodes = s2.NewDict(t.content), t.dict
		}
		w.out = encode(w.encoder, w.out, data)
	} else {
		w.out = s2.Encode(w.out, data)
	}
	if len(w.out) > len(data)-len(data)/16 {
		return newBase(data, uncompressed)
	}
	return newBase(w.out, dict)
}

// encode compresses data into scratch, if that has room.
func encode(dict *s2.Dict, scratch, data []byte) []byte {
	if scratch = scratch[:cap(scratch)]; len(data) < small {
		return dict.EncodeBetter(scratch, data)
	}
	return dict.Encode(scratch, data)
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
	// s2 wants the offset of a first match ahead of the content, and room behind it.
	content := make([]byte, 1, s2.MaxDictSize+32)
	for i, sample := range t.samples {
		switch b := sample.Value(); {
		case b == nil:
		case i%4 == 3:
			heldOut = append(heldOut, b)
		default:
			content = appendNovel(w, content, b.decompress(&w.buf))
		}
	}
	encoder := s2.NewDict(content)
	if encoder == nil {
		return
	}
	before, after := 0, 0
	for _, b := range heldOut {
		w.out = encode(encoder, w.out, b.decompress(&w.buf))
		before, after = before+int(b.cost), after+len(w.out)
	}
	if after < before-before/8 {
		t.content = append(make([]byte, 0, len(content)+32), content...)
		t.dict = s2.NewDict(t.content)
		t.recompress(w, encoder)
	}
}

// recompress gives the samples the new dictionary. They are most of a small kind's bases.
func (t *trainer) recompress(w *workspace, encoder *s2.Dict) {
	for _, sample := range t.samples {
		b := sample.Value()
		if b == nil || b.form.Load().dict == uncompressed {
			continue
		}
		if w.out = encode(encoder, w.out, b.decompress(&w.buf)); len(w.out) < len(b.form.Load().data) {
			b.form.Store(&form{bytes.Clone(w.out), t.dict})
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
