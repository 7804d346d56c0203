package compress

import (
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/vane/vane/internal/shrink"
)

const (
	// A shared dictionary is made from the samples of so many clusters, with at most so many from each.
	clustersPerTrial, samplesPerCluster = 8, 12
	// Text counts as common to two clusters in runs of this length.
	commonRun = 16
)

// sharedTrainer keeps a dictionary for one kind in all clusters. It serves those that have too
// few objects to pay for one of their own. Each part of its text was in more than one cluster.
type sharedTrainer struct {
	dict atomic.Pointer[dictionary]

	mu     sync.Mutex
	offers []offer // since the last trial, each of another cluster
}

type offer struct {
	cluster string
	samples []weak.Pointer[base]
}

var sharedTrainers shrink.Shared[string, sharedTrainer]

// sharer is a Compressor's part in that.
type sharer struct {
	with    *sharedTrainer // nil if it has none
	cluster string
	offered bool
	judged  weak.Pointer[dictionary] // the last that it has taken or refused
}

// Join makes p share with the Compressors of that kind in other clusters. Call it before any other method.
func (p *Compressor) Join(kind, cluster string) {
	p.sharer = sharer{with: sharedTrainers.Get(kind, func() *sharedTrainer { return new(sharedTrainer) }), cluster: cluster}
}

// Share offers samples for the shared dictionary, once, and takes that dictionary if it is new and
// clearly suits p's own objects. So no cluster's objects can make another's larger. Call it now and then.
func (p *Compressor) Share() {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &p.sharer
	if s.with == nil || s.offered && s.judged.Value() == s.with.dict.Load() {
		return
	}
	samples := p.someBases()
	if len(samples) == 0 {
		return
	}
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	if !s.offered {
		s.offered = true
		if offers := s.with.add(offer{s.cluster, slices.Clone(samples[:min(len(samples), samplesPerCluster)])}); offers != nil {
			s.with.trial(w, offers)
		}
	}
	dict, bases := s.with.dict.Load(), alive(samples)
	if s.judged = weak.Make(dict); dict.beats(w, bases, compressedSize(bases)) {
		p.trainer.adopt(w, dict, bases)
	}
}

// someBases returns a random choice of those that will do as samples.
func (p *Compressor) someBases() (samples []weak.Pointer[base]) {
	for _, handle := range p.families {
		if len(samples) == maxSamples {
			break
		}
		if b := handle.Value(); b != nil && b.cost <= maxSampleSize {
			samples = append(samples, handle)
		}
	}
	return samples
}

// add notes an offer, and returns all when they are enough for a trial.
func (t *sharedTrainer) add(o offer) (enough []offer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.offers = append(slices.DeleteFunc(t.offers, func(other offer) bool { return other.cluster == o.cluster }), o)
	if len(t.offers) == clustersPerTrial {
		enough, t.offers = t.offers, nil
	}
	return enough
}

// trial builds a dictionary of the text that one group of clusters has in common with a second,
// and adopts it if it suits a third clearly better than the last.
func (t *sharedTrainer) trial(w *workspace, offers []offer) {
	var groups [3][]*base
	for i, o := range offers {
		groups[i%3] = append(groups[i%3], alive(o.samples)...)
	}
	first, content := newContent(), newContent()
	for _, b := range groups[0] {
		first = appendNovel(w, first, b.decompress(&w.buf))
	}
	for _, b := range groups[1] {
		content = appendNovel(w, content, commonText(w, first, b.decompress(&w.buf)))
	}
	if dict := newDictionary(content); dict.beats(w, groups[2], t.dict.Load().sizeOf(w, groups[2])) {
		dict.shared = true
		t.dict.Store(dict)
	}
}

// commonText returns the parts of sample that other has too.
func commonText(w *workspace, other, sample []byte) (common []byte) {
	pos := 0
	w.matched = nil
	w.matcher.reset(other)
	w.matcher.steps(sample, func(literal []byte, length, _ int) {
		if pos += len(literal) + length; length >= commonRun {
			common = append(common, sample[pos-length:pos]...)
		}
	})
	return common
}
