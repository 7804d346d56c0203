package store

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/raw"
)

// member returns one of many objects, which are ten to a namespace.
func member(i, version int) *object {
	name := fmt.Sprint("o-", i)
	return &object{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: fmt.Sprintf("n-%06d", i/10), Name: name, UID: types.UID(name), ResourceVersion: strconv.Itoa(version),
			Labels: map[string]string{"all": "yes", "own": name, "digit": strconv.Itoa(i % 10), "state": []string{"up", "down"}[version%2]},
		},
		Data: map[string]string{"tags": []string{"p", "q"}[version%2]},
	}
}

func listMembers(s *Store, size int) {
	listing := s.BeginListing(false)
	for i := range size {
		listing.Add(itemOf(member(i, 1+i)))
	}
	listing.Replace(Version(size))
}

func storeOfMembers(size int) (*Store, *Index) {
	s, index := New(Options{Compressor: &compress.Compressor{}}), tagIndex()
	s.AddIndex(index)
	listMembers(s, size)
	return s, index
}

func requirements(selector string) labels.Requirements {
	parsed, err := labels.ParseToRequirements(selector)
	if err != nil {
		panic(err)
	}
	return parsed
}

func BenchmarkAtSize(b *testing.B) {
	for _, size := range []int{2_000, 20_000, 200_000} {
		s, index := storeOfMembers(size)
		version, rng := size, rand.New(rand.NewPCG(1, 1))
		run := func(name string, op func()) {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					op()
				}
			})
		}
		next := func(i int) *raw.Item {
			version++
			return itemOf(member(i, version))
		}
		namespaces := make([]string, size/10)
		for i := range namespaces {
			namespaces[i] = member(10*i, 1).Namespace
		}
		for _, selector := range []string{"", "own", "!own", "digit in (1,2)", "digit>7,state!=up"} {
			byLabel := requirements(selector)
			run("namespace:"+selector, func() { s.Select(Query{Namespace: pick(rng, namespaces...), Labels: byLabel}) })
		}
		run("namespace:field", func() { s.Select(Query{Namespace: pick(rng, namespaces...), Fields: []FieldMatch{{index, "p"}}}) })
		one := requirements("all,own=o-1000")
		run("one-label", func() { s.Select(Query{Labels: one}) })
		middle := keyOfObject(member(size/2, 1))
		run("page", func() { s.Select(Query{Labels: one[:1], After: middle, Limit: 100}) })
		run("key-of-uid", func() { s.KeyOf("none") })
		run("update", func() { s.Apply(nil, next(rng.IntN(size)), false) })
		run("delete-and-create", func() {
			i := rng.IntN(size)
			s.Apply(nil, next(i), true)
			s.Apply(nil, next(i), false)
		})
		run("own-write", func() {
			item := next(rng.IntN(size))
			s.Wrote(s.Begin(Scope(keyOf(item))), item, true)
			s.Apply(nil, item, false)
		})
		s.Select(Query{Name: "o-0"}) // which builds the index of names
		run("one-name", func() { s.Select(Query{Name: "o-1000"}) })
		run("watched", func() { s.Watched() })
		run("add-index", func() {
			added := tagIndex()
			s.AddIndex(added)
			s.RemoveIndex(added)
		})
		run("first-list", func() { listMembers(New(Options{Compressor: &compress.Compressor{}}), size) })
		run("relist", func() { listMembers(s, size) })
		run("own-write-ahead-of-the-watch", func() {
			item := next(rng.IntN(size))
			s.Wrote(s.Begin(Scope(keyOf(item))), item, true)
		})
		for i := 10; i < size/10; i++ {
			s.Invalidate(s.Begin(Everything), Scope(keyOfObject(member(i, 1))), NoVersion)
		}
		run("invalidated-elsewhere", func() { s.Invalidated(InNamespace(namespaces[0])) })
	}
}
