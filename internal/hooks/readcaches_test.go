package hooks

import (
	"slices"
	"testing"

	"k8s.io/client-go/rest"
)

type cacheOf struct {
	Cache
	cluster *Cluster
}

func (c cacheOf) Identity() *Identity { return c.cluster.Identity }

func TestAWriteLooksIntoNoOtherClusterOfAFleet(t *testing.T) {
	manager := NewCluster(&rest.Config{}, Identity{}, nil)
	manager.Register(cacheOf{cluster: manager})
	ctx := WithCluster(t.Context(), manager)
	var member *Cluster
	for _, name := range []string{"eu", "us"} {
		member = NewCluster(&rest.Config{}, Identity{Name: name, InFleet: true}, nil)
		member.StartedWith(ctx)
		for _, c := range member.AndOuter() {
			c.Register(cacheOf{cluster: member})
		}
	}
	for writer, want := range map[*Cluster][]Cache{
		manager: {cacheOf{cluster: manager}},
		member:  {cacheOf{cluster: member}, cacheOf{cluster: manager}},
	} {
		if got := CachesInReach(ctx, writer); !slices.Equal(got, want) {
			t.Errorf("a write in %q reaches %d caches, want %d", writer.Name(), len(got), len(want))
		}
	}
}
