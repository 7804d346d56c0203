package compress

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"weak"
)

func decompressed(p *Compressed) []byte {
	buf := NewBuffer()
	defer buf.Release()
	return bytes.Clone(p.Decompress(buf))
}

func (p *Compressor) add(family uint64, member uint32, data []byte) *Compressed {
	return p.Compress(&Object{Family: family, Key: fmt.Append(nil, member), Data: data}, nil)
}

func randomText(rng *rand.Rand, n int) []byte {
	text := make([]byte, n)
	for i := range text {
		if text[i] = byte(rng.Uint32()); n%2 == 1 {
			text[i] = hexDigits[text[i]%16]
		}
	}
	return text
}

// mutate replaces, inserts and removes a few short runs.
func mutate(rng *rand.Rand, data []byte) []byte {
	for range rng.IntN(6) {
		at := rng.IntN(len(data) + 1)
		end := min(len(data), at+rng.IntN(20))
		data = append(append(bytes.Clone(data[:at]), randomText(rng, rng.IntN(20))...), data[end:]...)
	}
	return data
}

func FuzzDeltaRebuildsItsObject(f *testing.F) {
	f.Add([]byte("the quick brown fox jumps over the lazy dog"), []byte("a lazy dog jumps over the quick brown fox"))
	f.Add([]byte{}, []byte("no base at all, and long enough to be searched"))
	f.Add([]byte("id=92405570-6260-45ce-af17-6bc338cad62a, and so on"), []byte("ID:4ff9fbcf-de09-45a8-9bab-0031be2714e3; and so on"))
	f.Add([]byte(strings.Repeat("0", 99)), []byte(strings.Repeat("a", 71)+"!"+strings.Repeat("b", 71)))
	f.Add([]byte("short"), []byte{})
	f.Fuzz(func(t *testing.T, base, src []byte) {
		var m matcher
		m.reset(base)
		got, runs := applyDelta(nil, nil, base, m.appendDelta(nil, src))
		if !bytes.Equal(got, src) {
			t.Errorf("got %q, want %q", got, src)
		}
		for _, r := range runs {
			if !bytes.HasPrefix(base[r.From:], got[r.Start:r.End]) {
				t.Errorf("the run %+v of %q is not in %q", r, got, base)
			}
		}
	})
}

func TestEveryObjectUnpacksToItsBytes(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	common := randomText(rng, 1500)
	families := map[uint64][]byte{}
	var compressor Compressor
	var compressed []*Compressed
	var keys []string
	var want [][]byte
	for range 3000 {
		family := rng.Uint64N(300)
		if families[family] == nil {
			sizes := []int{0, 5, 300, 300, 300, 300, 2000, maxDelta * int(family/298)}
			families[family] = append(randomText(rng, sizes[rng.IntN(len(sizes))]), common[:rng.IntN(len(common))]...)
		}
		families[family] = mutate(rng, families[family])
		want = append(want, families[family])
		keys = append(keys, []string{"", "ns/a", "ns/ab", strings.Repeat("long", 70)}[rng.IntN(4)])
		compressed = append(compressed, compressor.Compress(&Object{
			Family: family, Key: []byte(keys[len(keys)-1]), Header: []byte("header"), Data: families[family],
		}, len(want)%7/6))
	}
	deltas, withDictionary := 0, 0
	for i, p := range compressed {
		start, end := p.Key()
		if !bytes.Equal(decompressed(p), want[i]) || string(p.Header()) != "header" || string(start)+string(end) != keys[i] || p.Traits() != (i+1)%7/6 {
			t.Fatalf("object %d came back changed", i)
		}
		if _, delta := p.split(); len(delta) > 0 {
			deltas++
		}
		if dict := p.Head.form.Load().Head; dict != nil && dict != uncompressed {
			withDictionary++
		}
	}
	if deltas == 0 || withDictionary == 0 {
		t.Errorf("%d deltas and %d uses of a dictionary: the test misses a path", deltas, withDictionary)
	}
}

func TestAnObjectWithoutSiblingsKeepsItsBaseOnlyThroughSmallChanges(t *testing.T) {
	var compressor Compressor
	rng := rand.New(rand.NewPCG(2, 2))
	data := append(randomText(rng, 1000), make([]byte, 1000)...)
	changed := func(n int) []byte { return append(randomText(rng, n), data[n:]...) }
	first := compressor.add(1, 1, data)
	for range 100 {
		if again := compressor.add(1, 1, changed(100)); again.Head != first.Head || again.Head.form.Load().Head == uncompressed {
			t.Fatal("a small change got a new base, or made the old one larger")
		}
	}
	if again := compressor.add(1, 1, changed(400)); again.Head == first.Head {
		t.Error("a large change is a delta against the old version")
	} else if sibling := compressor.add(1, 2, changed(400)); sibling.Head != again.Head {
		t.Error("a sibling doesn't share its base")
	}
}

func TestASmallObjectKeepsNoLargeBase(t *testing.T) {
	for name, key := range map[string]uint32{"its own old version": 1, "a sibling": 2} {
		var compressor Compressor
		data := randomText(rand.New(rand.NewPCG(3, 3)), 100_000)
		large := compressor.add(1, 1, data)
		var size Sizer
		if size.Add(compressor.add(1, key, data[:300])); size.Bytes > 1000 {
			t.Errorf("after %s, an object of 300 bytes keeps %d", name, size.Bytes)
		}
		runtime.KeepAlive(large) // as the store does during an update
	}
}

func TestAFamilyThatHasDriftedGetsANewBase(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	var compressor Compressor
	data := randomText(rng, 1000)
	first := compressor.add(1, 0, data)
	drifted := append(randomText(rng, 800), data[800:]...)
	var last *Compressed
	for i := range uint32(10) {
		last = compressor.add(1, i+1, drifted)
	}
	if last.Head == first.Head || len(last.bytes()) > 14 {
		t.Errorf("after the drift a sibling still takes %d bytes", len(last.bytes()))
	}
}

func TestDictionariesFollowTheObjectsAndAreFreedWithThem(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	var compressor Compressor
	fill := func() (all []*Compressed) {
		common := randomText(rng, 3000)
		for i := range 1000 {
			all = append(all, compressor.add(rng.Uint64(), 0, fmt.Appendf(randomText(rng, 50), "%s%d", common, i)))
		}
		if size := all[len(all)-1].Head.cost; size > 200 {
			t.Fatalf("an object that is nearly all common text takes %d bytes", size)
		}
		return all
	}
	old := fill()
	dictionary := weak.Make(old[len(old)-1].Head.form.Load().Head)
	current := fill()
	runtime.KeepAlive(old)

	runtime.GC()
	runtime.GC() // for the pool
	if dictionary.Value() != nil {
		t.Error("a dictionary outlived its objects")
	}
	runtime.KeepAlive(current)
	runtime.GC()
	runtime.GC() // for the pool
	if compressor.Trim(); len(compressor.families) > 0 || compressor.trainer.dict != nil {
		t.Error("the compressor keeps families or a dictionary without any object")
	}
}
