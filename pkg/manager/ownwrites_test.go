package manager_test

import (
	"testing"

	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/manager"
)

type announcingClient struct {
	client.Client
	audience *hooks.Audience
}

func (c announcingClient) OwnWrites() *hooks.Audience { return c.audience }

type listeningCache struct {
	cache.Cache
	writes int
}

func (*listeningCache) Server() string { return "home" }

func (c *listeningCache) BeginWrite(hooks.Write) func([]change.WriteResult) {
	c.writes++
	return func([]change.WriteResult) {}
}

func TestAddedCachesHearOfTheManagersWrites(t *testing.T) {
	var bare, ofCluster listeningCache
	second, err := cluster.New(testenv.Config(t), func(o *cluster.Options) {
		o.NewCache = func(*rest.Config, cache.Options) (cache.Cache, error) { return &ofCluster, nil }
	})
	must(t, err)
	audience := hooks.NewAudience("home")
	newManager(t, testenv.Config(t), manager.Options{NewClient: func(*rest.Config, client.Options) (client.Client, error) {
		return announcingClient{audience: audience}, nil
	}}, &bare, second)

	audience.Begin(hooks.Write{Verb: hooks.Create})
	if bare.writes != 1 || ofCluster.writes != 1 {
		t.Errorf("the cache heard of %d writes and the cluster's of %d, want 1 each", bare.writes, ofCluster.writes)
	}
}
