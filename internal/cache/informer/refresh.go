package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/cache/selectors"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
)

const (
	// A read waits this long for the server: a strict one, and any other.
	strictWait = 30 * time.Second
	briefWait  = time.Second

	// A refresh of one key is given up after the first of these, and a longer one when it
	// has brought nothing for the second. The server's own limit for a list is a minute.
	keyTimeout  = 10 * time.Second
	listSilence = 70 * time.Second

	// Invalidated objects are listed one by one while they are at most a tenth of the cache.
	// That limit stays between these two.
	fewRefreshes, manyRefreshes = 32, 500
	// A refresh is repeated if a removal has overlapped it.
	maxOverlaps = 5
	// refreshPoll is how often a waiting read looks whether the watch has made its refresh needless.
	refreshPoll = 20 * time.Millisecond
)

// refreshDelay is how long the next refresh waits after one has failed.
var refreshDelay = backoff.Doubling{First: 50 * time.Millisecond, Limit: 5 * time.Second}

var (
	errOverlaps = errors.New("other writes keep overlapping")
	errSlow     = errors.New("the server has not answered in time")
)

// refresh is one list of a key or namespace, which makes reads show what the server has.
type refresh struct {
	began time.Time
	done  chan struct{} // closed when err is set
	err   error
}

// refresher makes a partition's refreshes. Readers share them, and one that gives up doesn't
// cancel them, so a reader in a hurry wastes none of the server's work.
type refresher struct {
	mu      sync.Mutex
	ctx     context.Context // nil unless the partition runs
	active  map[store.Scope]*refresh
	running sync.WaitGroup

	resume   time.Time // no refresh begins before
	failure  error     // why
	failures int       // since the last success
}

// serve allows refreshes under ctx, until the result is called after ctx has ended.
func (r *refresher) serve(ctx context.Context) (wait func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ctx, r.active = ctx, map[store.Scope]*refresh{}
	return func() {
		r.mu.Lock()
		r.ctx = nil
		r.mu.Unlock()
		r.running.Wait()
	}
}

// join returns the refresh of scope, and begins one with list if there is none. If it
// may not, it says why, and how long that lasts.
func (r *refresher) join(scope store.Scope, list func(context.Context, store.Scope) error) (_ *refresh, isNew bool, pause time.Duration, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx == nil || r.ctx.Err() != nil {
		return nil, false, 0, errStopped
	}
	if active := r.active[scope]; active != nil {
		return active, false, 0, nil
	}
	if pause := time.Until(r.resume); pause > 0 {
		return nil, false, pause, r.failure
	}
	ctx, started := r.ctx, &refresh{began: time.Now(), done: make(chan struct{})}
	r.active[scope] = started
	r.running.Go(func() { r.finish(scope, started, list(ctx, scope)) })
	return started, true, 0, nil
}

func (r *refresher) finish(scope store.Scope, finished *refresh, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.active, scope)
	if err == nil || errors.Is(err, errOverlaps) {
		r.failures = 0
	} else if !finished.began.Before(r.resume) || reflector.RetryAfter(err) > time.Until(r.resume) {
		// Requests that were under way together count as one failure.
		r.resume = time.Now().Add(max(refreshDelay.Delay(r.failures), reflector.RetryAfter(err)))
		r.failure, r.failures = err, r.failures+1
	}
	finished.err = err
	close(finished.done)
}

// list is the work of a refresh. It lists even a single object, since an account that can
// fill the cache may not be allowed to get.
func (p *Partition) list(ctx context.Context, scope store.Scope) error {
	part := Selector{Namespace: cmp.Or(scope.Namespace, p.Endpoint.Namespace)}
	if scope.IsKey() {
		part.Fields = fields.OneTermEqualSelector("metadata.name", scope.Name)
	}
	from := part.restrict(p.Endpoint)
	if p.split != nil {
		if scope != store.Everything && !p.holds(scope.Namespace) {
			return nil // its reads go to the server
		}
		from.Slots = &p.split.slots.Load().watched
	}
	var listing *store.Listing
	version, err := listFresh(ctx, from, func() func(*raw.Item) {
		listing = p.store.BeginRefresh()
		return listing.Add
	})
	if err != nil {
		return err
	}
	// Slots that come after this check are listed later still, so the store takes that list for newer.
	if p.split != nil && !p.split.slots.Load().watched.Without(*from.Slots).Empty() {
		return errOverlaps
	}
	p.beforeDrop(scope, store.ParseVersion(version))
	if !listing.Refresh(scope, store.ParseVersion(version)) {
		return errOverlaps
	}
	return nil
}

// listFresh is [reflector.ListFresh], and gives up on a server that has gone silent.
func listFresh(ctx context.Context, from listwatch.Endpoint, begin func() func(*raw.Item)) (version string, err error) {
	if from.IsOneKey() {
		limited, cancel := context.WithTimeout(ctx, keyTimeout)
		defer cancel()
		ctx = limited
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	alarm := time.AfterFunc(listSilence, cancel)
	defer alarm.Stop()
	version, err = reflector.ListFresh(ctx, from, reflector.DefaultPageSize, func() func(*raw.Item) {
		each := begin()
		return func(item *raw.Item) {
			if alarm.Reset(listSilence); from.Covers(item) {
				each(item)
			}
		}
	})
	if err != nil && !alarm.Stop() {
		err = errSlow
	}
	return version, err
}

// readWait is how one read waits for the server.
type readWait struct {
	// strict says that the read fails if it can't be sure. Any other goes on with what is cached.
	strict bool
	// since is when it began to wait, or zero if it has not yet had to.
	since time.Time
}

// refreshInvalid refreshes whatever own writes and lags have invalidated in the scope of a read.
func (p *Partition) refreshInvalid(ctx context.Context, read store.Scope, w *readWait) error {
	scopes := p.store.Invalidated(read)
	if len(scopes) == 0 {
		return nil
	}
	if len(scopes) > min(max(fewRefreshes, p.store.Len()/10), manyRefreshes) {
		scopes = []store.Scope{read}
	}
	if w.since.IsZero() {
		w.since = time.Now()
	}
	// All reads go in the same order, so that they share a slow refresh instead of each starting one.
	slices.SortFunc(scopes, func(a, b store.Scope) int { return selectors.CompareKeys(a.Key(), b.Key()) })
	for _, scope := range scopes {
		switch err := p.awaitRefresh(orBackground(ctx), scope, *w, func() bool { return len(p.store.Invalidated(scope)) == 0 }); {
		case err == nil:
		case w.strict && !errors.Is(err, errStopped):
			return fmt.Errorf("asking the server for a change that the watch has yet to deliver: %w", p.explain(err))
		default:
			return nil
		}
	}
	return nil
}

// awaitRefresh returns nil once a refresh of scope that began after w.since has worked, or
// needless is true. A strict reader outlasts a server that asks it to come back later.
func (p *Partition) awaitRefresh(ctx context.Context, scope store.Scope, w readWait, needless func() bool) error {
	deadline := w.since.Add(briefWait)
	if w.strict {
		deadline = w.since.Add(strictWait)
	}
	for overlaps := 0; !needless(); {
		r, isNew, pause, err := p.refresher.join(scope, p.list)
		if err != nil {
			// Wait out the back-off only if that leaves time for the request.
			if pause == 0 || pause+briefWait/2 > time.Until(deadline) {
				return err
			}
			if !backoff.Sleep(ctx, min(pause, refreshPoll)) {
				return fmt.Errorf("%w, after: %w", ctx.Err(), err)
			}
			continue
		}
		// A refresh that began before this read may have missed a write, so another must follow it.
		earlier, limit := !isNew && !r.began.After(w.since), deadline
		if earlier && !w.strict {
			// One slow refresh must not cost each of a handler's events a second.
			limit = r.began.Add(briefWait)
		}
		if finished, err := r.await(ctx, limit, needless); !finished {
			return err
		}
		switch {
		case earlier:
		case errors.Is(r.err, errOverlaps) && overlaps < maxOverlaps:
			overlaps++
		case w.strict && (apierrors.IsTooManyRequests(r.err) || reflector.RetryAfter(r.err) > 0):
		default:
			return r.err
		}
	}
	return nil
}

// await waits for r to finish. It gives up without an error if that becomes needless.
func (r *refresh) await(ctx context.Context, deadline time.Time, needless func() bool) (finished bool, _ error) {
	for time.Now().Before(deadline) {
		select {
		case <-r.done:
			return true, nil
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(min(refreshPoll, time.Until(deadline))):
		}
		if needless() {
			return false, nil
		}
	}
	return false, errSlow
}
