package store

import (
	"slices"
	"sort"
)

// postings finds the blocks that have a term, in the order of their keys. It knows terms
// only by a short hash, so it may also name a block that has none.
type postings struct {
	// The buckets divide the hashes evenly. Each is sorted by hash, and then by the block's
	// position. Positions change, but no block ever passes another.
	buckets [][]posting
	count   int
}

type posting struct {
	hash  uint32
	block blockID
}

// bucketSize is the average at which buckets are cut in two.
const bucketSize = 128

func shortHash(t term) uint32 { return uint32((t.high ^ t.low) * 0x9e3779b97f4a7c15 >> 32) }

func bucketOf(hash uint32, buckets int) int { return int(uint64(hash) * uint64(buckets) >> 32) }

// search returns where a block at that position would be among those of a hash.
func (p *postings) search(hash uint32, from position, positions []position) (_ *[]posting, i int) {
	bucket := &p.buckets[bucketOf(hash, len(p.buckets))]
	all := *bucket
	return bucket, sort.Search(len(all), func(i int) bool {
		return all[i].hash > hash || all[i].hash == hash && positions[all[i].block] >= from
	})
}

// seek returns the first position from the given one on whose block may have the term, or nowhere.
func (p *postings) seek(t term, from position, positions []position) position {
	if p.count == 0 {
		return nowhere
	}
	hash := shortHash(t)
	if bucket, i := p.search(hash, from, positions); i < len(*bucket) && (*bucket)[i].hash == hash {
		return positions[(*bucket)[i].block]
	}
	return nowhere
}

func (p *postings) add(t term, b blockID, positions []position) {
	if p.count++; p.count > bucketSize*len(p.buckets) {
		p.double()
	}
	hash := shortHash(t)
	bucket, i := p.search(hash, positions[b], positions)
	*bucket = resize(*bucket, len(*bucket)+1)
	copy((*bucket)[i+1:], (*bucket)[i:])
	(*bucket)[i] = posting{hash, b}
}

// remove undoes one add.
func (p *postings) remove(t term, b blockID, positions []position) {
	p.count--
	bucket, i := p.search(shortHash(t), positions[b], positions)
	*bucket = resize(slices.Delete(*bucket, i, i+1), len(*bucket)-1)
}

func (p *postings) double() {
	buckets := make([][]posting, max(1, 2*len(p.buckets)))
	for i, all := range p.buckets {
		cut := sort.Search(len(all), func(j int) bool { return bucketOf(all[j].hash, len(buckets)) > 2*i })
		buckets[2*i], buckets[2*i+1] = slices.Clone(all[:cut]), slices.Clone(all[cut:])
	}
	p.buckets = buckets
}
