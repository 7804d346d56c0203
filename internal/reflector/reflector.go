// Package reflector keeps a sink equal to one endpoint of the server, by listing it
// and then watching it.
package reflector

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/wire"
)

// Source is the part of the server that is reflected.
type Source interface {
	List(ctx context.Context, opts metav1.ListOptions, each func(*wire.Item)) (metav1.ListMeta, error)
	Watch(ctx context.Context, opts metav1.ListOptions) (*wire.Watch, error)
	Head(ctx context.Context) (string, error)
}

// Sink receives what the reflector learns, from one goroutine.
type Sink interface {
	// BeginList starts a list, which may be abandoned. restored says that the server
	// has lost history.
	BeginList(restored bool) Listing
	// Apply takes an event, which may be a bookmark.
	Apply(watch.EventType, *wire.Item)
	// Restored asks the server for its version, and reports whether that is below one
	// that the sink has seen.
	Restored(head func() (string, error)) (bool, error)
	// Connected says that a watch is open.
	Connected()
	// Failed reports an error, after which the reflector tries again.
	Failed(error)
	// Optional reports whether the server may lack the endpoint. The reflector then
	// asks for it at a steady pace, without backing off.
	Optional() bool
}

// Listing receives one consistent list.
type Listing interface {
	Add(*wire.Item)
	Commit(version string)
}

// Options configure a reflector. Durations and sizes that are zero take a default.
type Options struct {
	// Streaming lists by watch where the server can. It needs Bookmarks.
	Streaming bool
	Bookmarks bool
	PageSize  int64
	// Silence is how long a request may bring nothing before it is made again. A
	// quiet watch gets a bookmark about every minute.
	Silence time.Duration
	// Patience is how long a streaming list may pause, in all, before paged lists
	// are used instead, and how long a paged list waits for its watch to open.
	Patience time.Duration
}

// DefaultPageSize is the number of items that a list asks for at once.
const DefaultPageSize = 500

// Reflector is one list-and-watch loop.
type Reflector struct {
	source Source
	sink   Sink
	opts   Options
	hurry  chan struct{}

	machine machine
	version string // where the next watch starts
}

// New returns a reflector that starts with Run.
func New(source Source, sink Sink, opts Options) *Reflector {
	if opts.PageSize == 0 {
		opts.PageSize = DefaultPageSize
	}
	if opts.Silence == 0 {
		opts.Silence = 150 * time.Second
	}
	if opts.Patience == 0 {
		opts.Patience = 10 * time.Second
	}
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

// Run lists and watches until ctx ends.
func (r *Reflector) Run(ctx context.Context) {
	for {
		result := r.attempt(ctx)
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
		select {
		case <-ctx.Done():
			return
		case <-r.hurry:
		case <-time.After(delay):
		}
	}
}

// attempt does the work of the current state.
func (r *Reflector) attempt(ctx context.Context) (result outcome) {
	ctx, alarm := newAlarm(ctx, r.opts.Silence)
	defer alarm.stop()
	switch r.machine.state {
	case streaming:
		result = r.stream(ctx, alarm)
	case paging:
		result = r.page(ctx, alarm)
	case watching:
		result = r.watch(ctx, alarm)
	case verifying:
		result.restored, result.err = r.sink.Restored(func() (string, error) { return r.source.Head(ctx) })
	}
	result.adrift = !exact(r.version)
	if cause := context.Cause(ctx); result.err != nil && cause != nil {
		result.err = cause
	}
	return result
}

func (r *Reflector) page(ctx context.Context, alarm *alarm) outcome {
	listing := r.sink.BeginList(r.machine.restored)
	version, err := ListAll(ctx, r.source, r.machine.pageSize(r.opts.PageSize), func(item *wire.Item) {
		alarm.pause()
		listing.Add(item)
		alarm.set(r.opts.Silence, errSilent)
	})
	if err != nil {
		return outcome{err: err}
	}
	opts := r.watchOptions(version)
	var w *wire.Watch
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
	case <-time.After(r.opts.Patience):
		// Some proxies keep the headers of a watch back until its first event.
	}
	alarm.pause()
	listing.Commit(version)
	r.version = version
	alarm.set(r.opts.Silence, errSilent)
	if <-answered; err != nil {
		return outcome{listed: true, err: err}
	}
	defer w.Close()
	result := r.follow(w, alarm, opts)
	result.listed = true
	return result
}

// ListAll makes a consistent list in pages of the given size, or whole if that is 0.
func ListAll(ctx context.Context, source Source, pageSize int64, each func(*wire.Item)) (version string, err error) {
	for opts := (metav1.ListOptions{Limit: pageSize}); ; {
		meta, err := source.List(ctx, opts, each)
		if err != nil || meta.Continue == "" {
			return meta.ResourceVersion, err
		}
		opts.Continue = meta.Continue
	}
}

func (r *Reflector) stream(ctx context.Context, alarm *alarm) outcome {
	listing := r.sink.BeginList(r.machine.restored)
	opts := r.watchOptions("")
	opts.SendInitialEvents, opts.ResourceVersionMatch = ptr.To(true), metav1.ResourceVersionMatchNotOlderThan
	w, err := r.source.Watch(ctx, opts)
	if err != nil {
		return outcome{err: err}
	}
	defer w.Close()

	// A server that ignores the request for a closing bookmark sends the objects and
	// then carries on as a watch: slowly, or with events of other types.
	const flowing = 100 * time.Millisecond
	for patience := r.opts.Patience; ; {
		alarm.set(patience, errUnfinished)
		start := time.Now()
		kind, item, err := w.Next()
		alarm.pause()
		if waited := time.Since(start); waited > flowing {
			patience -= waited
		}
		switch {
		case err != nil:
			return outcome{err: err}
		case kind == watch.Added:
			listing.Add(item)
		case kind == watch.Bookmark && item.Meta.EndsInitialEvents:
			r.version = string(item.Meta.ResourceVersion)
			listing.Commit(r.version)
			result := r.follow(w, alarm, opts)
			result.listed = true
			return result
		default:
			return outcome{err: errUnfinished}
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
	return r.follow(w, alarm, opts)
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
func (r *Reflector) follow(w *wire.Watch, alarm *alarm, opts metav1.ListOptions) (result outcome) {
	r.sink.Connected()
	result.opened = true
	start := time.Now()
	for {
		alarm.set(r.opts.Silence, errSilent)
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
