package keyqueue

import (
	"runtime"
	"time"
)

// scanBatch is how many slots of the index Scan reads under one hold of the lock.
const scanBatch = 512

// Scan is for a reader that must not hold up the workers. It calls visit with the entries under the
// lock, a few hundred at a time, and after each batch calls flush without it, until that returns false.
// Entries move as others come and go, so in a busy queue it may miss a few, or visit them twice.
func (q *Queue[K, S]) Scan(visit func(*Entry[K, S]), flush func() bool) {
	for from := 0; q.scanFrom(from, visit) && flush(); from += scanBatch {
		runtime.Gosched() // A worker that the unlock has woken would otherwise lose the lock to the next batch.
	}
}

func (q *Queue[K, S]) scanFrom(from int, visit func(*Entry[K, S])) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	slots := q.table.entries.items
	if from >= len(slots) {
		return false
	}
	for _, e := range slots[from:min(from+scanBatch, len(slots))] {
		if e != nil {
			visit(e)
		}
	}
	return true
}

// InLine reports whether the key's next run is due. The key may still be running.
func (e *Entry[K, S]) InLine() bool { return e.place == ready }

// Delayed reports whether the key's next run is yet to become due.
func (e *Entry[K, S]) Delayed() bool { return e.place >= firstDelayed }

// DueLocked returns when a locked entry that is delayed will join the line, or else when it last did.
func (q *Queue[K, S]) DueLocked(e *Entry[K, S]) time.Time { return q.start.Add(e.due) }

// TenantOf returns the tenant with whose turns a key runs.
func (q *Queue[K, S]) TenantOf(key K) Tenant { return q.table.ready.tenantOf(key) }

// LimitOf returns what Limit has set for a cluster.
func (q *Queue[K, S]) LimitOf(cluster string) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.table.ready.limitOf(cluster)
}
