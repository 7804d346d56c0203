package inspector

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/internal/observe/inspector/api"
)

func notesOf(t *testing.T, in *Inspector, query string) (told []string) {
	t.Helper()
	for _, n := range ask[api.Timeline](t, in, "timeline?"+query).Notes {
		told = append(told, fmt.Sprint(n.Reason, ": ", n.Message))
	}
	return told
}

// playShard returns the inspector of the replica "here", in which no key's shard is open.
func playShard(holder string) (*Inspector, played) {
	in := newInspector()
	in.operator.HolderOf = func(string, slots.Slot) string { return holder }
	in.operator.Replica = func() api.Replica {
		return api.Replica{Identity: "here", Lease: "shop", Holder: "here", Shards: []api.Shard{{Controller: "sites", Holder: holder}}}
	}
	c := play(in, "sites", forKind("", "Site"))
	c.SourceStarting(&schedule.Source{Name: "Owns", Kind: forKind("", "Page").Kind})
	in.controllers[0].described.Shard = func(schedule.Name) (_ schedule.Shard, known bool) { return schedule.Shard{}, true }
	return in, c
}

func TestAShardThatIsNotOpenIsSaidToBeWhereItIs(t *testing.T) {
	for holder, want := range map[string]struct {
		note   string
		absent api.Absence
	}{
		"":      {"no replica holds its shard at the moment; the leader assigns them", ""},
		"here":  {"this replica is taking over its shard, and has yet to open it", ""},
		"there": {"another replica holds its shard; ask there", api.OtherReplica},
	} {
		in, c := playShard(holder)
		c.reconcile("shop", "a", schedule.Report{})
		equal(t, notesOf(t, in, "kind=site&name=a"), []string{"otherReplica: " + want.note})
		equal(t, ask[api.Keys](t, in, "keys").Keys[0].Absent, want.absent)
	}
}

func TestAShardSaysThatAnotherMayKnowOfAChild(t *testing.T) {
	in, _ := playShard("there")
	equal(t, notesOf(t, in, "kind=page&namespace=shop&name=a"), []string{
		"otherReplica: this replica has only its own share of the keys, so another may know more; the timeline of a key, with its namespace, names the replica to ask",
	})
	in, _ = playShard("here")
	equal(t, notesOf(t, in, "kind=page&namespace=shop&name=a"), nil)
}

func TestAManagerSaysThatNoControllerHasStarted(t *testing.T) {
	in := newInspector()
	equal(t, notesOf(t, in, "controller=sites&name=a"), []string{"notStarted: no controller has started; the manager starts them once its caches have synced"})
	play(in, "sites", forKind("", "Site"))
	equal(t, notesOf(t, in, "controller=sites&name=a"), nil)
}

func TestATimelineSaysThatAFullHistoryMayHaveDroppedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInspector()
		in.history.limits.entries, in.history.limits.perSubject = 8, 2
		c := play(in, "sites", forKind("", "Site"))
		c.reconcile("shop", "old", schedule.Report{Err: errors.New("no disk")})
		for range 20 {
			c.reconcile("shop", "busy", schedule.Report{})
		}
		equal(t, notesOf(t, in, "kind=site&name=never"), nil) // each key still has its newest

		time.Sleep(time.Hour)
		for i := range 20 {
			c.reconcile("shop", fmt.Sprint("new-", i), schedule.Report{})
		}
		time.Sleep(time.Minute)
		equal(t, notesOf(t, in, "kind=site&name=old"), []string{"historyFull: the history is full, and has dropped what is older than 1m0s"})
		equal(t, notesOf(t, in, "kind=site&name=new-19"), nil)
	})
}
