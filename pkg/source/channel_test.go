package source_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/queue"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

type nameEvent = event.TypedGenericEvent[string]

var byName = handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, name string) []reconcile.Request {
	return []reconcile.Request{{NamespacedName: types.NamespacedName{Name: name}}}
})

func subscribe(ctx context.Context, t *testing.T, src source.Source) requests {
	t.Helper()
	q := queue.New[reconcile.Request]("")
	if err := src.Start(ctx, q); err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
	return q
}

func TestSharedChannelServesAllAndOutlivesItsFirstSubscriber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := make(chan nameEvent)
		wanted := predicate.NewTypedPredicateFuncs(func(name string) bool { return name != "unwanted" })
		src := source.Channel(events, byName, source.WithPredicates[string, reconcile.Request](wanted))
		ctx, stopFirst := context.WithCancel(t.Context())
		first, second := subscribe(ctx, t, src), subscribe(t.Context(), t, src)

		events <- nameEvent{Object: "both"}
		events <- nameEvent{Object: "unwanted"}
		synctest.Wait()
		stopFirst()
		events <- nameEvent{Object: "last"}
		close(events)
		synctest.Wait()
		if a, b := drain(first), drain(second); !slices.Equal(a, []string{"both"}) || !slices.Equal(b, []string{"both", "last"}) {
			t.Errorf("the subscribers got %v and %v", a, b)
		}
	})
}

func TestFullBufferBlocksTheSender(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := make(chan nameEvent)
		stuck := handler.TypedFuncs[string, reconcile.Request]{GenericFunc: func(ctx context.Context, _ nameEvent, _ requests) { <-ctx.Done() }}
		subscribe(t.Context(), t, source.Channel(events, stuck, source.WithBufferSize[string, reconcile.Request](3)))
		for sent := 0; ; sent++ {
			select {
			case events <- nameEvent{}:
			case <-time.After(time.Minute):
				if sent != 5 { // one with the handler, three in the buffer, one on its way
					t.Errorf("%d events were taken, want 5", sent)
				}
				return
			}
		}
	})
}

func TestChannelEventComesAgainAfterAPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events, start := make(chan nameEvent), time.Now()
		shaky := predicate.NewTypedPredicateFuncs(func(name string) bool {
			if name == "shaky" && time.Since(start) == 0 {
				panic("too soon")
			}
			return true
		})
		q := subscribe(t.Context(), t, source.Channel(events, byName, source.WithPredicates[string, reconcile.Request](shaky)))
		events <- nameEvent{Object: "shaky"}
		events <- nameEvent{Object: "steady"}
		time.Sleep(time.Second)
		if got, want := drain(q), []string{"steady", "shaky"}; !slices.Equal(got, want) {
			t.Errorf("queued %v, want %v", got, want)
		}
	})
}
