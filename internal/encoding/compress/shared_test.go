package compress

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"weak"
)

// smallCluster has a few unrelated objects, each with text that is usual for its kind, and text of its cluster's own.
type smallCluster struct {
	Compressor
	private []byte
	objects []*Compressed
	want    [][]byte
}

func newSmallCluster(rng *rand.Rand, kind, name string, usual []byte) *smallCluster {
	c := &smallCluster{private: randomText(rng, 100)}
	c.Join(kind, name)
	for range 5 {
		data := slices.Concat(usual[:len(usual)/2], c.private, usual[len(usual)/2:], randomText(rng, 50), make([]byte, 500))
		c.objects, c.want = append(c.objects, c.add(rng.Uint64(), 0, data)), append(c.want, data)
	}
	c.Share()
	return c
}

// newFleet returns enough clusters for one trial. They are told apart by name.
func newFleet(rng *rand.Rand, kind string, usual []byte, name func(int) string) (fleet []*smallCluster) {
	for i := range clustersPerTrial {
		fleet = append(fleet, newSmallCluster(rng, kind, name(i), usual))
	}
	return fleet
}

func numbered(i int) string { return fmt.Sprint("cluster-", i) }

// size returns that of an object, on average, and checks that all are intact.
func (c *smallCluster) size(t *testing.T) int {
	t.Helper()
	var sizer Sizer
	for i, object := range c.objects {
		if sizer.Add(object); !bytes.Equal(decompressed(object), c.want[i]) {
			t.Errorf("object %d came back changed", i)
		}
	}
	return sizer.Bytes / len(c.objects)
}

func TestSmallClustersShareADictionaryOfOnlyTheirCommonText(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 5))
	usual := randomText(rng, 3000)
	fleet := newFleet(rng, t.Name(), usual, numbered)
	if size := fleet[0].size(t); size < len(usual) {
		t.Fatalf("an object takes %d bytes without a dictionary: the test shows nothing", size)
	}
	fleet = append(fleet, newSmallCluster(rng, t.Name(), "late", usual))
	var sharing sync.WaitGroup
	for _, c := range fleet {
		sharing.Go(c.Share)
	}
	sharing.Wait()
	dict := fleet[0].sharer.with.dict.Load()
	for i, c := range fleet {
		if size := c.size(t); size > 400 || c.trainer.dict != dict {
			t.Fatalf("an object of cluster %d takes %d bytes", i, size)
		}
		for part := range slices.Chunk(c.private, 10) {
			if bytes.Contains(dict.content, part) {
				t.Errorf("the dictionary has text that only cluster %d has", i)
			}
		}
	}
}

func TestManyCachesOfOneClusterShareNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(6, 6))
	fleet := newFleet(rng, t.Name(), randomText(rng, 3000), func(int) string { return "the same" })
	if shared := fleet[0].sharer.with; shared.dict.Load() != nil || len(shared.offers) != 1 {
		t.Errorf("there is a dictionary, or there are %d offers", len(shared.offers))
	}
}

func TestClustersOfAnotherSortSpoilNoDictionary(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 7))
	old := newFleet(rng, t.Name(), randomText(rng, 3000), numbered)[clustersPerTrial-1]
	others := newFleet(rng, t.Name(), randomText(rng, 3000), numbered)[clustersPerTrial-1]
	old.Share()
	old.objects[0] = old.add(rng.Uint64(), 0, old.want[0])
	if sizes := []int{old.size(t), others.size(t)}; slices.Max(sizes) > 400 {
		t.Errorf("the objects of the two sorts take %v bytes", sizes)
	}
}

func TestASharedDictionaryKeepsNoObjectAndGoesWithTheLastCluster(t *testing.T) {
	rng := rand.New(rand.NewPCG(8, 8))
	usual := randomText(rng, 3000)
	stays := newFleet(rng, t.Name(), usual, numbered)[0]
	dict := weak.Make(stays.sharer.with.dict.Load())
	offered := weak.Make(newSmallCluster(rng, t.Name(), "leaves", usual).objects[0].Head)
	runtime.GC()
	runtime.GC() // for the pools
	if offered.Value() != nil || dict.Value() == nil {
		t.Errorf("a sample has outlived its cluster, or the dictionary has not")
	}
	runtime.KeepAlive(stays)
	runtime.GC()
	if dict.Value() != nil {
		t.Error("the dictionary has outlived all clusters")
	}
}
