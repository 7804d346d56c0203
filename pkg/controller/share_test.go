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
	for _, c := range []struct {
		workers, slow, prompt, limit int
		rests                        bool
	}{
		{workers: 20, slow: 3, prompt: 0, limit: keyqueue.Unlimited},
		{workers: 20, slow: 1, prompt: 1, limit: 10},
		{workers: 20, slow: 3, prompt: 1, limit: 3},
		{workers: 20, slow: 19, prompt: 1, limit: 1},
		{workers: 20, slow: 20, prompt: 1, limit: 1, rests: true},
		{workers: 1, slow: 1, prompt: 1, limit: 1, rests: true},
	} {
		if limit, rests := slowShare(c.workers, c.slow, c.prompt); limit != c.limit || rests != c.rests {
			t.Errorf("%+v: got %d and %v", c, limit, rests)
		}
	}
	for failures, want := range map[int]time.Duration{0: 2 * time.Second, 2: 8 * time.Second, 5: maxRest, 100: maxRest} {
		if got := restAfter(2*time.Second, failures); got != want {
			t.Errorf("after %d failures the rest is %s, want %s", failures, got, want)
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
