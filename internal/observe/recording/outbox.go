package recording

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vane/vane/internal/backoff"
)

const (
	// An outbox holds maxBytes. An Event counts as its encoded size and entryBytes.
	maxBytes   = 32 << 20
	entryBytes = 1 << 10

	maxSenders     = 16
	retriesInRound = maxSenders
	requestTimeout = 30 * time.Second
	// retryFor is as long as a server keeps an Event by default.
	retryFor = time.Hour
	// abortTimeout is for a transport that goes on after its request was cancelled.
	abortTimeout = 100 * time.Millisecond
)

// retryDelay is the time between two rounds of retries.
var retryDelay = backoff.Doubling{First: 250 * time.Millisecond, Limit: 30 * time.Second}

// A write brings one Event on the server up to date, whatever was written of it before.
type write struct {
	name types.NamespacedName
	size int
	// subject, reason and note are for the log.
	subject      *corev1.ObjectReference
	reason, note string

	create func(context.Context) error
	patch  func(context.Context) error // nil unless the event has been repeated
}

// send makes the request that is more likely to work first.
func (w *write) send(ctx context.Context, stored bool) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if stored && w.patch != nil {
		if err := w.patch(ctx); !apierrors.IsNotFound(err) {
			return err
		}
	}
	if err := w.create(ctx); !apierrors.IsAlreadyExists(err) {
		return err
	}
	// The response to an earlier attempt was lost.
	if w.patch == nil {
		return nil
	}
	return w.patch(ctx)
}

// An entry is an Event that waits to be written. It is ready, being sent, or waiting for its retry.
type entry struct {
	latest  *write
	stored  bool // the server is thought to have the Event
	retried bool // an attempt has failed, and another follows
	added   time.Time
}

// An outbox sends writes in the background, in order as far as its number of senders and
// its retries allow. One Event has one request at a time, and only its latest write is kept.
//
// Entries that have failed share one back-off, so the load on a server in trouble doesn't grow with
// their number. Each round tries a few of them in turn, and each of those that is settled brings on the
// next. A new entry doesn't wait for them.
type outbox struct {
	log    logr.Logger
	ctx    context.Context // ends when a flush is over
	cancel context.CancelFunc
	done   chan struct{} // closed once flushing, with no entries and no senders
	finish func()        // closes done, once

	mu       sync.Mutex
	entries  map[types.NamespacedName]*entry
	bytes    int // of entries
	ready    []*entry
	failed   []*entry    // those that wait for a retry, in the order of their last attempts
	timer    *time.Timer // of the next round; nil until the first failure
	rounds   int         // since a retry was last settled
	senders  int
	limit    int // of senders
	dropped  int // for want of room, since the outbox was last empty
	flushing bool
}

func newOutbox(senders int, log logr.Logger) *outbox {
	o := &outbox{log: log, limit: senders, done: make(chan struct{}), entries: map[types.NamespacedName]*entry{}}
	o.finish = sync.OnceFunc(func() { close(o.done) })
	o.ctx, o.cancel = context.WithCancel(logr.NewContext(context.Background(), log))
	return o
}

// put never blocks.
func (o *outbox) put(w *write) {
	o.mu.Lock()
	defer o.mu.Unlock()
	e := o.entries[w.name]
	switch {
	case o.flushing:
		o.about(w).V(1).Info("Dropping an event that was recorded after the stop")
	case e != nil:
		o.bytes += w.size - e.latest.size
		e.latest = w
	case o.bytes+entryBytes+w.size > maxBytes:
		if o.dropped++; o.dropped == 1 {
			o.about(w).Error(nil, "Dropping events: they are recorded faster than the server takes them", "waiting", len(o.entries))
		}
	default:
		e = &entry{latest: w, stored: w.patch != nil, added: time.Now()}
		o.entries[w.name] = e
		o.bytes += entryBytes + w.size
		o.enqueue(e)
	}
}

// enqueue needs o.mu.
func (o *outbox) enqueue(e *entry) {
	o.ready = append(o.ready, e)
	o.addSenders()
}

// addSenders needs o.mu.
func (o *outbox) addSenders() {
	for range min(len(o.ready), o.limit-o.senders) {
		o.senders++
		go func() {
			for e, w := o.next(); e != nil; e, w = o.next() {
				o.sent(e, w, w.send(o.ctx, e.stored))
			}
		}()
	}
}

// next gives a sender its work, or nil if it is to end.
func (o *outbox) next() (*entry, *write) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.ready) == 0 {
		o.ready = nil
		o.senders--
		o.noteIfDone()
		return nil, nil
	}
	e := o.ready[0]
	o.ready[0], o.ready = nil, o.ready[1:]
	return e, e.latest
}

// sent decides what becomes of an entry after an attempt.
func (o *outbox) sent(e *entry, w *write, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.ctx.Err() != nil:
		return
	case err == nil:
		e.stored = true
	case mayPass(err):
		o.retryLater(e, err)
		return
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		o.about(w).V(1).Info("Dropping an event, since its namespace is being deleted")
	default:
		o.about(w).Error(err, "Could not write an event; dropping it")
	}
	if e.retried {
		e.retried, o.rounds = false, 0
		o.retry(1)
	}
	if e.latest != w {
		o.enqueue(e)
	} else {
		o.remove(e)
	}
}

// remove needs o.mu.
func (o *outbox) remove(e *entry) {
	delete(o.entries, e.latest.name)
	o.bytes -= entryBytes + e.latest.size
	if len(o.entries) > 0 {
		return
	}
	if o.dropped > 0 {
		o.log.Info("The server has caught up with the events", "dropped", o.dropped)
	}
	o.dropped, o.rounds = 0, 0
}

// mayPass reports whether err tells of the server's state, and not of the Event or the account.
func mayPass(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return true
	}
	code := status.Status().Code
	return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
}

// retryLater needs o.mu.
func (o *outbox) retryLater(e *entry, err error) {
	if !e.retried {
		o.about(e.latest).Error(err, "Could not write an event; trying again")
	}
	e.retried, o.failed = true, append(o.failed, e)
	if len(o.failed) == 1 {
		o.scheduleRound()
	}
}

// scheduleRound needs o.mu.
func (o *outbox) scheduleRound() {
	delay := wait.Jitter(retryDelay.Delay(o.rounds), 0.25)
	if o.timer != nil {
		o.timer.Reset(delay)
		return
	}
	o.timer = time.AfterFunc(delay, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.beginRound()
	})
}

// beginRound needs o.mu.
func (o *outbox) beginRound() {
	if len(o.failed) == 0 {
		return
	}
	o.rounds++
	o.retry(retriesInRound)
	if len(o.failed) > 0 {
		o.scheduleRound()
	}
	o.noteIfDone() // the last entries may have been too old
}

// retry makes the next n of the failed entries ready, and drops those before them that are too old. It needs o.mu.
func (o *outbox) retry(n int) {
	for n > 0 && len(o.failed) > 0 {
		e := o.failed[0]
		o.failed[0], o.failed = nil, o.failed[1:]
		if time.Since(e.added) < retryFor {
			o.enqueue(e)
			n--
		} else {
			o.about(e.latest).Error(nil, "Could not write an event; dropping it", "triedFor", retryFor)
			o.remove(e)
		}
	}
}

// flush refuses further writes, and sends those that it has until ctx ends.
func (o *outbox) flush(ctx context.Context) {
	o.beginFlush()
	select {
	case <-o.done:
	case <-ctx.Done():
	}
	o.endFlush(ctx.Err())
	select {
	case <-o.done:
	case <-time.After(abortTimeout):
	}
}

func (o *outbox) beginFlush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flushing, o.limit, o.rounds = true, maxSenders, 0
	o.beginRound()
	o.addSenders()
	o.noteIfDone()
}

// endFlush drops what is left, and cancels the requests.
func (o *outbox) endFlush(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.cancel()
	if o.timer != nil {
		o.timer.Stop()
	}
	if len(o.entries) > 0 {
		o.log.Error(cause, "Stopping before the server has taken all events", "dropped", len(o.entries))
	}
	o.entries, o.ready, o.failed = nil, nil, nil
	o.noteIfDone()
}

// noteIfDone needs o.mu.
func (o *outbox) noteIfDone() {
	if o.flushing && o.senders == 0 && len(o.entries) == 0 {
		o.finish()
	}
}

func (o *outbox) about(w *write) logr.Logger {
	return o.log.WithValues("object", *w.subject, "reason", w.reason, "note", w.note)
}
