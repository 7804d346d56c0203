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
	requestTimeout = 30 * time.Second
	// retryFor is as long as a server keeps an Event by default.
	retryFor = time.Hour
	// abortTimeout is for a transport that goes on after its request was cancelled.
	abortTimeout = 100 * time.Millisecond
)

var (
	retryDelay = backoff.Doubling{First: 250 * time.Millisecond, Limit: 30 * time.Second}
	flushDelay = backoff.Doubling{First: 250 * time.Millisecond, Limit: 500 * time.Millisecond}
)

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
	latest   *write
	stored   bool // the server is thought to have the Event
	added    time.Time
	failures int
	retry    *time.Timer
}

// An outbox sends writes in the background, in order as far as its number of senders and
// its retries allow. One Event has one request at a time, and only its latest write is kept.
type outbox struct {
	log    logr.Logger
	ctx    context.Context // ends when a flush is over
	cancel context.CancelFunc
	done   chan struct{} // closed once flushing, with no entries and no senders

	mu       sync.Mutex
	entries  map[types.NamespacedName]*entry
	bytes    int // of entries
	ready    []*entry
	senders  int
	limit    int // of senders
	dropped  int // for want of room, since the outbox was last empty
	flushing bool
}

func newOutbox(senders int, log logr.Logger) *outbox {
	o := &outbox{log: log, limit: senders, done: make(chan struct{}), entries: map[types.NamespacedName]*entry{}}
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
	case mayPass(err) && time.Since(e.added) < retryFor:
		if e.failures == 0 {
			o.about(w).Error(err, "Could not write an event; trying again")
		}
		o.retryLater(e)
		return
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		o.about(w).V(1).Info("Dropping an event, since its namespace is being deleted")
	default:
		o.about(w).Error(err, "Could not write an event; dropping it")
	}
	if e.latest != w {
		o.enqueue(e)
		return
	}
	delete(o.entries, w.name)
	o.bytes -= entryBytes + w.size
	if len(o.entries) == 0 && o.dropped > 0 {
		o.log.Info("The server has caught up with the events", "dropped", o.dropped)
		o.dropped = 0
	}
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

// retryLater needs o.mu. No sender waits meanwhile, so an Event that always fails holds up no other.
func (o *outbox) retryLater(e *entry) {
	delay := retryDelay
	if o.flushing {
		delay = flushDelay
	}
	e.retry = time.AfterFunc(wait.Jitter(delay.Delay(e.failures), 0.25), func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.ctx.Err() == nil {
			o.enqueue(e)
		}
	})
	e.failures++
}

// flush refuses further writes, and sends those that it has until ctx ends.
func (o *outbox) flush(ctx context.Context) {
	defer o.cancel()
	o.beginFlush()
	select {
	case <-o.done:
		return
	case <-ctx.Done():
	}
	o.abort(ctx.Err())
	select {
	case <-o.done:
	case <-time.After(abortTimeout):
	}
}

func (o *outbox) beginFlush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flushing, o.limit = true, maxSenders
	o.ready = append(o.ready, o.cancelRetries()...)
	o.addSenders()
	o.noteIfDone()
}

func (o *outbox) abort(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.cancel()
	o.ready = nil
	if len(o.entries) == 0 {
		return
	}
	o.log.Error(cause, "Stopping before the server has taken all events", "dropped", len(o.entries))
	o.cancelRetries()
	clear(o.entries)
	o.noteIfDone()
}

// cancelRetries returns the entries that were waiting for one. It needs o.mu.
func (o *outbox) cancelRetries() (waiting []*entry) {
	for _, e := range o.entries {
		if e.retry != nil && e.retry.Stop() {
			waiting = append(waiting, e)
		}
	}
	return waiting
}

// noteIfDone needs o.mu.
func (o *outbox) noteIfDone() {
	if o.flushing && o.senders == 0 && len(o.entries) == 0 {
		close(o.done)
	}
}

func (o *outbox) about(w *write) logr.Logger {
	return o.log.WithValues("object", *w.subject, "reason", w.reason, "note", w.note)
}
