package cache

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/cache/informer"
	"github.com/vane/vane/internal/hooks"
)

func TestSiblingsHaveOneResourceAndMayHaveOneCluster(t *testing.T) {
	index := siblingIndex{byResource: map[schema.GroupResource]map[*informer.Informer]*hooks.Identity{}}
	var all []*informer.Informer
	add := func(resource, host, token, name string) *informer.Informer {
		inf, err := informer.New(informer.Options{Resource: schema.GroupResource{Resource: resource}})
		if err != nil {
			t.Fatal(err)
		}
		cluster := hooks.Identify(&rest.Config{Host: host, BearerToken: token}, nil)
		cluster.Name = name
		index.add(inf, cluster)
		all = append(all, inf)
		return inf
	}
	first := add("pods", "https://127.0.0.1:1", "a", "eu")
	same := add("pods", "https://127.0.0.1:1", "a", "")
	perhaps := add("pods", "https://127.0.0.1:1", "b", "")
	add("pods", "https://127.0.0.1:1", "b", "us")
	add("pods", "https://127.0.0.1:2", "a", "")
	add("secrets", "https://127.0.0.1:1", "a", "eu")
	if got, want := first.Siblings(), []informer.Sibling{{Informer: same}, {Informer: perhaps, Unsure: true}}; !slices.Equal(got, want) {
		t.Errorf("the siblings are %v, want %v", got, want)
	}

	for _, inf := range all[1:] {
		index.remove(inf)
	}
	if got := first.Siblings(); len(got) > 0 {
		t.Errorf("informers that have stopped are still siblings: %v", got)
	}
	if index.remove(first); len(index.byResource) > 0 {
		t.Errorf("the index keeps %v", index.byResource)
	}
}
