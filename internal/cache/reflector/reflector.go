// Package reflector keeps a sink equal to one endpoint of the server, by listing it
// and then watching it.
package reflector

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/encoding/raw"
)

var errRestarted = errors.New("the selection has changed")

// Sink receives what the reflector learns. Only Restored and Current are called beside
// its other methods.
type Sink interface {
	// BeginList starts a list, which may be abandoned. restored says that the server
	// has lost history.
	BeginList(restored bool) Listing
	// Apply takes an event, which may be a bookmark.
	Apply(watch.EventType, *raw.Item)
	// Restored asks the server for its version, and reports whether that is below one
	// that the sink has seen.
	Restored(head func() (string, error)) (bool, error)
	// Current takes the version of the server's watch cache, and reports whether the
	// sink has all up to there.
	Current(version string) bool
	// Connected says that a watch is open.
	Connected()
	// Failed reports an error, after which the reflector tries again.
	Failed(error)
	// Optional reports whether the server may lack the endpoint. The reflector then
	// asks for it at a steady pace, without backing off.
	Optional() bool
}

// Listing receives one list.
type Listing interface {
	// NotOlderThan returns the version that the list must have reached, or "" for a consistent read.
	NotOlderThan() string
	Add(*raw.Item)
	Commit(version string)
}

// Options configure a reflector. Durations and sizes that are zero take a default.
type Options struct {
	// Streaming lists by watch where the server can. It needs Bookmarks.
	Streaming bool
	Bookmarks bool
	PageSize  int64
	// IdleTimeout is how long a request may bring nothing before it is made again. A watch
	// is spared while the server has nothing for it. Half of it must exceed the minute
	// between two bookmarks.
	IdleTimeout time.Duration
	// StallTimeout is how long a streaming list may pause, in all, before paged lists
	// are used instead, and how long a paged list waits for its watch to open.
	StallTimeout time.Duration
	// Retries, if set, paces the attempts after a failure among all reflectors that share it.
	Retries *rate.Limiter
	// Select, if set, is called before each attempt, with Run's context, and gives its endpoint.
	// resuming says that the attempt would be a watch from the last version, and relist makes it a list.
	Select func(ctx context.Context, resuming bool) (_ listwatch.Endpoint, relist bool)
}

// Reflector is one list-and-watch loop.
type Reflector struct {
	source listwatch.Endpoint
	sink   Sink
	opts   Options
	hurry  chan struct{}
	// interrupt ends the attempt. It is nil without Select, and before the first.
	interrupt atomic.Pointer[context.CancelCauseFunc]

	machine machine
	version string // where the next watch starts
}

// New returns a reflector that starts with Run.
func New(source listwatch.Endpoint, sink Sink, opts Options) *Reflector {
	opts.PageSize = cmp.Or(opts.PageSize, DefaultPageSize)
	opts.IdleTimeout = cmp.Or(opts.IdleTimeout, 150*time.Second)
	opts.StallTimeout = cmp.Or(opts.StallTimeout, 10*time.Second)
	return &Reflector{
		source: source, sink: sink, opts: opts, hurry: make(chan struct{}, 1),
		machine: newMachine(opts.Streaming && opts.Bookmarks),
	}
}

// Hurry ends the wait before the next attempt.
func (r *Reflector) Hurry() {
	select {
	case r.hurry <- struct{}{}:
	default:
	}
}

// Restart ends the attempt that is under way, so that Select is called at once. That is no failure.
func (r *Reflector) Restart() {
	if interrupt := r.interrupt.Load(); interrupt != nil {
		(*interrupt)(errRestarted)
		r.Hurry()
	}
}

// Run lists and watches until ctx ends.
func (r *Reflector) Run(ctx context.Context) {
	for {
		result := r.selectAndAttempt(ctx)
		if ctx.Err() != nil {
			return
		}
		result.optional = r.sink.Optional()
		report, delay := r.machine.step(result, rand.Float64())
		if report {
			// A call from before this failure must not cut the wait after it.
			select {
			case <-r.hurry:
			default:
			}
			r.sink.Failed(result.err)
		}
		if r.sleep(ctx, delay) && delay > 0 && r.opts.Retries != nil {
			r.sleep(ctx, r.opts.Retries.Reserve().Delay())
		}
		if ctx.Err() != nil {
			return
		}
	}
}

// sleep reports whether the whole delay has passed. Hurry and the end of ctx cut it short.
func (r *Reflector) sleep(ctx context.Context, delay time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-r.hurry:
		return false
	case <-time.After(delay):
		return true
	}
}

func (r *Reflector) selectAndAttempt(ctx context.Context) outcome {
	if r.opts.Select == nil {
		return r.attempt(ctx)
	}
	attempt, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	r.interrupt.Store(&interrupt)
	var list bool
	if r.source, list = r.opts.Select(ctx, r.machine.state == watching); list && r.machine.state == watching {
		r.machine.enter(relist)
	}
	result := r.attempt(attempt)
	if errors.Is(context.Cause(attempt), errRestarted) {
		result.err, result.restarted = nil, true
	}
	return result
}

// attempt does the work of the current state.
func (r *Reflector) attempt(ctx context.Context) (result outcome) {
	ctx, alarm := newAlarm(ctx, r.opts.IdleTimeout)
	defer alarm.stop()
	switch r.machine.state {
	case streaming:
		result = r.stream(ctx, alarm)
	case paging, unpaged:
		result = r.page(ctx, alarm)
	case watching:
		result = r.resume(ctx, alarm)
	}
	result.noVersion = !exact(r.version)
	if cause := context.Cause(ctx); result.err != nil && cause != nil {
		result.err = cause
	}
	return result
}

// list gathers the objects without streaming.
func (r *Reflector) list(ctx context.Context, alarm *alarm) (listing Listing, version string, err error) {
	begin := func() func(*raw.Item) {
		listing = r.sink.BeginList(r.machine.history == lost)
		return func(item *raw.Item) {
			if alarm.pause(); r.source.Covers(item) {
				listing.Add(item)
			}
			alarm.set(r.opts.IdleTimeout, errSilent)
		}
	}
	pageSize := r.opts.PageSize
	if r.machine.state == unpaged {
		pageSize = 0
	}
	switch {
	case r.machine.history == lost:
		// The server's watch cache may still hold what etcd has lost.
		version, err = ListConsistent(ctx, r.source, pageSize, begin())
	case r.source.IsOneKey():
		each := begin()
		version, err = listOneKey(ctx, r.source, listing.NotOlderThan(), each, begin)
	default:
		version, err = ListFresh(ctx, r.source, pageSize, begin)
	}
	return listing, version, err
}

func (r *Reflector) page(ctx context.Context, alarm *alarm) outcome {
	listing, version, err := r.list(ctx, alarm)
	if err != nil {
		return outcome{err: err}
	}
	opts := r.watchOptions(version)
	var w *raw.Watch
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		w, err = r.source.Watch(ctx, opts)
	}()
	select {
	case <-answered:
		// A list that can't be watched would go stale unnoticed, so it isn't shown.
		if Refused(err) {
			return outcome{err: err}
		}
	case <-time.After(r.opts.StallTimeout):
		// Some proxies keep the headers of a watch back until its first event.
	}
	alarm.pause()
	listing.Commit(version)
	r.version = version
	alarm.set(r.opts.IdleTimeout, errSilent)
	if <-answered; err != nil {
		return outcome{listed: true, err: err}
	}
	defer w.Close()
	result := r.follow(ctx, w, alarm, opts)
	result.listed = true
	return result
}

func (r *Reflector) stream(ctx context.Context, alarm *alarm) outcome {
	listing := r.sink.BeginList(r.machine.history == lost)
	opts := r.watchOptions(listing.NotOlderThan())
	opts.SendInitialEvents, opts.ResourceVersionMatch = ptr.To(true), metav1.ResourceVersionMatchNotOlderThan
	w, err := r.source.Watch(ctx, opts)
	if err != nil {
		return outcome{err: err}
	}
	defer w.Close()

	// A server that ignores the request for a closing bookmark sends the objects and
	// then carries on as a watch: slowly, or with events of other types.
	const flowing = 100 * time.Millisecond
	for left := r.opts.StallTimeout; ; {
		alarm.set(left, errUnfinished)
		start := time.Now()
		kind, item, err := w.Next()
		alarm.pause()
		if waited := time.Since(start); waited > flowing {
			left -= waited
		}
		switch {
		case err != nil:
			return outcome{err: err}
		case kind == watch.Added:
			if r.source.Covers(item) {
				listing.Add(item)
			}
		case kind == watch.Bookmark && item.Meta.EndsInitialEvents:
			r.version = string(item.Meta.ResourceVersion)
			listing.Commit(r.version)
			result := r.follow(ctx, w, alarm, opts)
			result.listed = true
			return result
		default:
			return outcome{err: errUnfinished}
		}
	}
}

// resume watches from the last version, and after a broken watch checks the server's
// history beside that.
func (r *Reflector) resume(ctx context.Context, alarm *alarm) outcome {
	if r.machine.history != unchecked {
		return r.watch(ctx, alarm)
	}
	watching, endWatch := context.WithCancel(ctx)
	checking, endCheck := context.WithCancel(ctx)
	defer endCheck()
	found := make(chan history, 1)
	go func() {
		h := r.checkHistory(checking, watching)
		if h == lost {
			endWatch()
		}
		found <- h
	}()
	result := r.watch(watching, alarm)
	// Only a relist waits for the check, since it must know whether versions still mean the same.
	if endWatch(); !outdated(result.err) {
		endCheck()
	}
	result.history = <-found
	return result
}

// checkHistory reports whether the server still has the history that the sink has seen.
// It asks until it gets an answer, or retries ends. A server that was restored from a backup
// accepts a watch from a version that it hasn't reached, and stays silent.
func (r *Reflector) checkHistory(ctx, retries context.Context) history {
	for failures := 0; ; failures++ {
		switch restored, err := r.sink.Restored(func() (string, error) { return r.source.Head(ctx) }); {
		case restored:
			return lost
		case err == nil, Unsupported(err):
			return intact
		case !backoff.Sleep(retries, RetryAfter(err)+wait.Jitter(retryDelay.Delay(failures), 1)):
			return unchecked
		}
	}
}

func (r *Reflector) watch(ctx context.Context, alarm *alarm) outcome {
	opts := r.watchOptions(r.version)
	w, err := r.source.Watch(ctx, opts)
	if err != nil {
		return outcome{err: err}
	}
	defer w.Close()
	return r.follow(ctx, w, alarm, opts)
}

func (r *Reflector) watchOptions(version string) metav1.ListOptions {
	return metav1.ListOptions{
		ResourceVersion:     version,
		AllowWatchBookmarks: r.opts.Bookmarks,
		// Ending at a random time spreads the watches over the servers.
		TimeoutSeconds: ptr.To(300 + rand.Int64N(300)),
	}
}

// follow applies the events of an open watch until it ends.
func (r *Reflector) follow(ctx context.Context, w *raw.Watch, alarm *alarm, opts metav1.ListOptions) (result outcome) {
	var monitor sync.WaitGroup
	defer monitor.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.keepQuietWatch(ctx, &monitor, alarm)

	r.sink.Connected()
	result.opened = true
	start := time.Now()
	for {
		alarm.set(r.opts.IdleTimeout, errSilent)
		kind, item, err := w.Next()
		if err != nil {
			result.lasted = time.Since(start)
			if !errors.Is(err, io.EOF) || result.lasted < time.Duration(*opts.TimeoutSeconds)*time.Second*9/10 {
				result.err = err
			}
			return result
		}
		alarm.pause()
		r.sink.Apply(kind, item)
		// A watch from no exact version first adds what exists, in no order of versions.
		if version := item.Meta.ResourceVersion; len(version) > 0 && (exact(r.version) || kind != watch.Added) {
			r.version, result.advanced = string(version), true
		}
	}
}

// exact reports whether a watch from version brings just the changes after it.
func exact(version string) bool { return version != "" && version != "0" }
