package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/pkg/client"
)

// ledger hears of what all replicas do, and fails the run on what no order of events allows.
type ledger struct {
	fail func(error)

	mu      sync.Mutex
	running map[string]map[*turn]bool // by namespace
	latest  map[string]*turn          // the same
	written map[objectID]write
	deleted map[types.UID]string // with the replica whose handler was told so
	moves   int                  // of a namespace to another replica
	// inherited counts the reads of what another replica had written last.
	inherited int
}

// turn is one reconcile.
type turn struct {
	ctx                 context.Context
	replica, controller string
	key                 client.ObjectKey
	began               time.Time
}

func (t *turn) String() string { return fmt.Sprintf("%s of %s on %s", t.controller, t.key, t.replica) }

// write is the last that a reconcile has made of one object.
type write struct {
	replica string
	version uint64
	at      time.Time
}

func newLedger(fail func(error)) *ledger {
	return &ledger{
		fail: fail, running: map[string]map[*turn]bool{}, latest: map[string]*turn{},
		written: map[objectID]write{}, deleted: map[types.UID]string{},
	}
}

// fenced reports whether the reconcile of ctx has lost its lease, so that another replica may have its key.
func fenced(ctx context.Context) bool {
	_, is := errors.AsType[*client.FencedError](context.Cause(ctx))
	return is
}

// begin fails the run if another replica is at work in the key's namespace, in whichever controller.
func (l *ledger) begin(t *turn) (end func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if fenced(t.ctx) {
		return func() {}
	}
	namespace := t.key.Namespace
	for other := range l.running[namespace] {
		if other.replica != t.replica && !fenced(other.ctx) {
			l.fail(fmt.Errorf("two replicas worked in one namespace: %s began during %s", t, other))
		} else if other.replica == t.replica && other.controller == t.controller && other.key == t.key {
			l.fail(fmt.Errorf("%s ran twice at once", t))
		}
	}
	if last := l.latest[namespace]; last == nil {
		l.running[namespace] = map[*turn]bool{}
	} else if last.replica != t.replica {
		l.moves++
	}
	l.running[namespace][t], l.latest[namespace] = true, t
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.running[namespace], t)
	}
}

// holders returns, by namespace, the replica that has begun a reconcile there after since, or is still running one.
func (l *ledger) holders(since time.Time) map[string]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	holders := map[string]string{}
	for namespace, t := range l.latest {
		if t.began.After(since) {
			holders[namespace] = t.replica
		}
		for running := range l.running[namespace] {
			if !fenced(running.ctx) {
				holders[namespace] = running.replica
			}
		}
	}
	return holders
}

func (l *ledger) wrote(replica string, obj client.Object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if id := idOf(obj); versionOf(obj) > l.written[id].version {
		l.written[id] = write{replica, versionOf(obj), time.Now()}
	}
}

// read fails the run if a reconcile has got something older than what any replica had written when it asked.
func (l *ledger) read(replica string, obj client.Object, asked time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w, known := l.written[idOf(obj)]
	if !known || !w.at.Before(asked) {
		return
	}
	if w.replica != replica {
		l.inherited++
	}
	if versionOf(obj) < w.version {
		l.fail(fmt.Errorf("a stale read: %s got %s at version %d, %s after %s had written %d",
			replica, idOf(obj), versionOf(obj), asked.Sub(w.at).Round(time.Millisecond), w.replica, w.version))
	}
}

func (l *ledger) heardOfDelete(replica string, obj client.Object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deleted[obj.GetUID()] = replica
}

// checkedSnapshot returns what take does, and fails the run if that has an object whose delete a handler had got before.
func (l *ledger) checkedSnapshot(take func() (*snapshot, error)) (*snapshot, error) {
	l.mu.Lock()
	deleted := maps.Clone(l.deleted)
	l.mu.Unlock()
	truth, err := take()
	if err != nil {
		return nil, err
	}
	for _, obj := range truth.objects() {
		if replica, heard := deleted[obj.GetUID()]; heard {
			l.fail(fmt.Errorf("a handler of %s got the delete of %s, which exists", replica, idOf(obj)))
		}
	}
	return truth, nil
}

func (l *ledger) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return fmt.Sprintf("%d moves of a namespace, %d reads of another replica's write, %d deleted objects", l.moves, l.inherited, len(l.deleted))
}
