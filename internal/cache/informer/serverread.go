package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/cache/listwatch"
	"github.com/vane/vane/internal/cache/reflector"
	"github.com/vane/vane/internal/cache/selectors"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/raw"
)

// This file answers the reads that a split partition can't, from the server. The objects pass through
// a scratch store, so selectors, transforms and indexes give what they would in the cache.

const (
	// serverReadPause is the least time between two log lines about one kind's reads.
	serverReadPause = 10 * time.Minute
	// serverRetry is how long after a failed read the handlers that may have made it get their objects again.
	serverRetry = 5 * time.Second
)

// errMoved has a read begin again, since slots have come or gone meanwhile.
var errMoved = errors.New("the partition's slots have changed")

// serverReads is what the reads of one informer share.
type serverReads struct {
	explaining rate.Sometimes

	mu    sync.Mutex
	retry chan struct{} // nil until a read fails
}

// nextRetry returns a channel that is closed in serverRetry or less.
func (r *serverReads) nextRetry() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.retry == nil || closed(r.retry) {
		retry := make(chan struct{})
		r.retry = retry
		time.AfterFunc(serverRetry, func() { close(retry) })
	}
	return r.retry
}

// answers is called when a read of a namespace, or of all for "", has looked at the store of a split
// partition. It reports whether what it found there is the answer. moves is the informer's count
// from when the read began. The error is errMoved if the read must begin again.
func (p *Partition) answers(ctx context.Context, namespace string, moves uint64, opts ReadOptions) (bool, error) {
	switch held := p.holds(namespace); {
	case !held && opts.Tracked:
		// Only the watch can tell of the next change.
		if err := p.awaitSlots(ctx, func() bool { return p.holds(namespace) || !p.wants(namespace) }); err != nil && !errors.Is(err, errLeft) {
			return false, p.serverReadFailed(err, opts)
		}
		if !p.holds(namespace) && !p.hasLeft() {
			return false, nil
		}
		return false, errMoved
	case !held, !opts.Sharded && p.split.doubt.Load() > uint64(p.store.Delivered()):
		return false, nil
	case p.inf.moves.Load() != moves:
		return false, errMoved
	}
	return true, nil
}

func (p *Partition) wants(namespace string) bool {
	p.split.mu.Lock()
	defer p.split.mu.Unlock()
	return p.inf.whole.Load() || namespace != "" && p.split.wanted.HasNamespace(namespace)
}

// getFromServer returns nil if there is no such object.
func (p *Partition) getFromServer(ctx context.Context, key types.NamespacedName, opts ReadOptions) (*store.Record, error) {
	if !p.canExist(key) || !p.ByName && !p.fields.allows(store.Scope(key)) {
		return nil, nil
	}
	found, _, err := p.selectFromServer(ctx, *p.endpoint, query{Query: store.Query{Namespace: key.Namespace, Name: key.Name}}, opts)
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// selectFromServer is q.run for what the server has at an endpoint. It holds a page of objects at a time, beside the matches.
func (p *Partition) selectFromServer(ctx context.Context, from listwatch.Endpoint, q query, opts ReadOptions) (matches, unindexed []*store.Record, _ error) {
	if q.Namespace != "" && content.IsDNS1123Label(q.Namespace) != nil {
		return nil, nil, nil
	}
	p.explainServerRead(q.Namespace)
	var compressor compress.Compressor
	var scratch *store.Store
	var page *store.Listing
	newPage := func() {
		scratch = store.New(store.Options{Compressor: &compressor, Transform: p.storeTransform()})
		for _, match := range q.Fields {
			scratch.AddIndex(match.Index)
		}
		page = scratch.BeginListing(false)
	}
	endPage := func() {
		page.Replace(store.NoVersion)
		found, unsure := q.run(scratch)
		matches, unindexed = append(matches, found...), append(unindexed, unsure...)
	}
	err := listPatiently(orBackground(ctx), p.pushDown(&q).restrict(from), func() func(*raw.Item) {
		matches, unindexed = nil, nil
		newPage()
		return func(item *raw.Item) {
			if page.Add(item); page.Len() == reflector.DefaultPageSize {
				endPage()
				newPage()
			}
		}
	})
	if err != nil {
		return nil, nil, p.serverReadFailed(err, opts)
	}
	endPage()
	for _, r := range matches {
		p.keepUpWith(r)
	}
	return matches, unindexed, nil
}

// pushDown returns the part of q that means the same to the server. That doesn't know the
// indexes, or the labels that a transform gives.
func (p *Partition) pushDown(q *query) Selector {
	sel := Selector{Namespace: cmp.Or(q.Namespace, p.Endpoint.Namespace)}
	if q.Name != "" {
		sel.Fields = fields.OneTermEqualSelector(selectors.NameField, q.Name)
	}
	if byLabel := labels.NewSelector().Add(q.Labels...); p.Transform == nil && selectors.CheckLabels(byLabel) == nil {
		sel.Labels = byLabel
	}
	return sel
}

// listPatiently is listFresh, and outlasts a server that asks it to come back later.
func listPatiently(ctx context.Context, from listwatch.Endpoint, begin func() func(*raw.Item)) error {
	for failures, deadline := 0, time.Now().Add(strictWait); ; failures++ {
		_, err := listFresh(ctx, from, begin)
		pause := max(reflector.RetryAfter(err), refreshDelay.Delay(failures))
		if !apierrors.IsTooManyRequests(err) && reflector.RetryAfter(err) == 0 || pause > time.Until(deadline) || !backoff.Sleep(ctx, pause) {
			return err
		}
	}
}

// keepUpWith makes cached reads show nothing older than a record that was read from the server.
func (p *Partition) keepUpWith(r *store.Record) {
	scope, version := store.Scope(r.Key()), r.Version()
	p.ifHeld(scope, version, func() {
		if version.Ordered() && !p.shows(scope, version) {
			p.require(scope, version)
		}
	})
}

func (p *Partition) explainServerRead(namespace string) {
	inf := p.inf
	inf.opts.OnServerRead()
	inf.serverReads.explaining.Do(func() {
		inf.Logger().Info("A read goes to the API server, since with ShardByNamespace this replica caches only its own namespaces. "+
			"vane_cache_server_reads_total counts them. If they are many, set KeepWhole in the kind's cache.ByObject", "namespace", cmp.Or(namespace, "(all)"))
	})
}

// serverReadFailed has the reconcile or the handler that made a read run again, since the program may not expect an error.
func (p *Partition) serverReadFailed(err error, opts ReadOptions) error {
	if opts.Unanswered != nil {
		opts.Unanswered.Store(true)
	}
	if !opts.Strict && p.inf.opts.OnReadFailed != nil && !errors.Is(err, context.Canceled) {
		p.inf.opts.OnReadFailed(p.inf.serverReads.nextRetry())
	}
	return fmt.Errorf("reading beyond this replica's namespaces: %w", p.explain(err))
}
