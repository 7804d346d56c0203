package controller

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/control/keyqueue"
	"github.com/vane/vane/internal/replica/sharding"
	"github.com/vane/vane/pkg/reconcile"
)

func TestSlowClustersLeaveTimeForThePromptOnes(t *testing.T) {
	const took = 2 * time.Second
	for _, c := range []struct {
		workers, slow, prompt, limit int
		rest                         time.Duration
	}{
		{workers: 20, slow: 30, prompt: 0, limit: keyqueue.Unlimited},
		{workers: 20, slow: 1, prompt: 1, limit: 10},
		{workers: 20, slow: 3, prompt: 1, limit: 3},
		{workers: 20, slow: 19, prompt: 1, limit: 1},
		{workers: 20, slow: 20, prompt: 1, limit: 1, rest: took},
		{workers: 1, slow: 1, prompt: 1, limit: 1, rest: took},
		{workers: 1, slow: 3, prompt: 1, limit: 1, rest: 5 * took}, // each has a sixth of the time
		{workers: 1, slow: 500, prompt: 1, limit: 1, rest: maxRest},
	} {
		if limit, rest := slowLimit(c.workers, c.slow, c.prompt), restAfter(took, c.workers, c.slow, c.prompt); limit != c.limit || rest != c.rest {
			t.Errorf("%+v: got %d and %s", c, limit, rest)
		}
	}
}

// Replicas of two releases must agree on it.
func TestTheSlotOfAKeyInAFleetNeverChanges(t *testing.T) {
	key := fleetKey[reconcile.Request]{"eu-1", reconcile.Request{NamespacedName: types.NamespacedName{Namespace: "shop", Name: "db"}}}
	if got, want := sharding.SlotOf(key), sharding.SlotOf([...]string{"eu-1", "shop", "db"}); got != want {
		t.Errorf("the slot is %d, want %d", got, want)
	}
}
