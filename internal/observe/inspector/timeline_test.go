package inspector

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/observe/inspector/api"
)

func TestPagesHaveEachEntryOnceWhileMoreCome(t *testing.T) {
	in := newInspector()
	c := play(in, "sites", forKind("", "Site"))
	for range 120 {
		c.reconcile("", "a", schedule.Report{})
	}
	var older []int
	seen := map[uint64]bool{}
	for line := (api.Timeline{Older: 1}); line.Older > 0; {
		line = ask[api.Timeline](t, in, fmt.Sprint("timeline?kind=site&name=a&before=", line.Before))
		older = append(older, line.Older)
		for _, e := range line.Entries {
			seen[e.Number] = true
		}
		c.reconcile("", "a", schedule.Report{})
	}
	equal(t, older, []int{70, 20, 0})
	equal(t, len(seen), 120)
}

func TestAWriteIsANoOpOnlyIfItsVersionWasThereBeforeItsRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInspector()
		c, start := play(in, "sites", forKind("", "Site")), time.Now()
		write := hooks.Write{Kind: schema.GroupVersionKind{Kind: "Secret"}, Key: named("", "s").NamespacedName, Outcome: change.Updated, Version: "7"}
		// The second has ended first, but either of the two may have made the version.
		for _, run := range []struct{ began, took time.Duration }{{1, 1}, {0, 3}, {4, 1}} {
			c.Finished(schedule.Report{Key: named("", "a"), Began: start.Add(run.began), Took: run.took, Writes: []hooks.Write{write}})
		}
		var got []api.WriteOutcome
		for _, e := range ask[api.Timeline](t, in, "timeline?kind=secret&name=s").Entries {
			got = append(got, e.Reconcile.Writes[0].Outcome)
		}
		equal(t, got, []api.WriteOutcome{api.ChangedNothing, "", ""})
	})
}

func TestAKeyIsFoundThatRunsWhileItsTimelineIsRead(t *testing.T) {
	in := newInspector()
	c := play(in, "sites", forKind("", "Site"))
	first := sync.OnceFunc(func() { c.reconcile("shop", "a", schedule.Report{}) })
	in.controllers[0].described.Pending = func(func(schedule.Name, schedule.Pending) bool) { first() }
	equal(t, ask[api.Timeline](t, in, "timeline?kind=site&name=a").Total, 1)
}

func TestANewLeaderSaysThatItsCachesCatchUp(t *testing.T) {
	in := newInspector()
	play(in, "sites", forKind("", "Site"))
	in.controllers[0].described.NeedsLease = true
	equal(t, ask[api.Timeline](t, in, "timeline?kind=site&name=a").Notes, nil)
	in.operator.CatchingUp = func() bool { return true }
	equal(t, ask[api.Timeline](t, in, "timeline?kind=site&name=a").Notes[0].Reason, api.NotStarted)
}

func TestASearchAsksForShortNamesOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, questions, down := newInspector(), 0, false
		in.operator.Resources = func(ctx context.Context, _ string, _ schema.GroupVersion) ([]metav1.APIResource, error) {
			if questions++; down {
				<-ctx.Done()
				return nil, errors.New("there is no server")
			}
			return []metav1.APIResource{{Name: "deployments", Kind: "Deployment", ShortNames: []string{"deploy"}}, {Name: "deployments/status", Kind: "Deployment"}}, nil
		}
		play(in, "apps", forKind("apps", "Deployment")).reconcile("shop", "web", schedule.Report{})
		for minute := range 2 {
			for _, query := range []string{"deploy+web", "deploy.apps/web", "Deployment+shop/we"} {
				equal(t, ask[api.Keys](t, in, "keys?q="+query).Total, 1)
			}
			equal(t, ask[api.Keys](t, in, "keys?q=cm/web").Total, 0)
			equal(t, questions, 1+minute)
			time.Sleep(2 * aliasesLast)
			down = true
		}
	})
}

func TestAShortlistIsTheStartOfTheSortedList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.SliceOf(rapid.IntRange(0, 50)).Draw(t, "items")
		l := shortlist[int]{limit: rapid.IntRange(1, 6).Draw(t, "limit"), compare: func(a, b int) int { return a - b }}
		for _, item := range all {
			l.add(item)
		}
		if slices.Sort(all); !slices.Equal(l.first(), all[:min(len(all), l.limit)]) || l.total != len(all) {
			t.Fatalf("got %v of %d", l.first(), l.total)
		}
	})
}

func BenchmarkAPollWith100000QueuedKeys(b *testing.B) {
	in := newInspector()
	c := play(in, "sites", forKind("", "Site"))
	for i := range 100_000 {
		c.reconcile("shop", fmt.Sprint("site-", i), schedule.Report{})
		c.pending[named("shop", fmt.Sprint("site-", i))] = schedule.Pending{Awaits: schedule.ForWorker}
	}
	for _, path := range []string{"overview", "keys", "keys?state=queued", "timeline?kind=site&name=site-7"} {
		b.Run(path, func(b *testing.B) {
			for b.Loop() {
				if resp := request(in, http.MethodGet, "localhost", api.Root+path); resp.Code != http.StatusOK {
					b.Fatal(resp.Body)
				}
			}
		})
	}
}
