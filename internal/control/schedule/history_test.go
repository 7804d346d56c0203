package schedule

import (
	"errors"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/hooks"
)

func TestAConflictInAnotherClusterIsNoneWithTheKeysOwnWrite(t *testing.T) {
	key := types.NamespacedName{Name: "w"}
	stored := hooks.Write{Verb: hooks.Update, Cluster: "eu", Key: key, SentVersion: "1", Outcome: change.Updated, UID: "uid", Version: "2"}
	for cluster, want := range map[string]bool{"eu": true, "us": false} {
		refused := hooks.Write{Verb: hooks.Update, Cluster: cluster, Key: key, SentVersion: "1", Err: apierrors.NewConflict(schema.GroupResource{}, "w", errors.New("modified"))}
		h := history{writes: ownWrites{}}
		h.finish(time.Now(), End{Writes: []hooks.Write{stored, refused}, BackingOff: true})
		if h.selfConflict != want {
			t.Errorf("after a write in eu and a conflict in %s, selfConflict is %t", cluster, h.selfConflict)
		}
	}
}

// uidCounter counts how often its UID is unpacked.
type uidCounter struct {
	snapshot
	calls *int
}

func (c uidCounter) UID() types.UID {
	*c.calls++
	return c.snapshot.UID()
}

func TestOnlyTheKeyThatHasMadeAVersionUnpacksItsUID(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		write, own := w.edit(stamp)
		_, others := w.edit(recolor)
		w.run(false, write)
		for want, e := range []change.Event{others, own} {
			calls := 0
			e.New = uidCounter{e.New.(snapshot), &calls}
			if w.deliver(e); calls != want {
				t.Errorf("version %s was unpacked %d times, want %d", e.New.ResourceVersion(), calls, want)
			}
		}
	})
}
