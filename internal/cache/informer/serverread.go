package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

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
	// maxServerReads is how many partitions one List asks for at a time.
	maxServerReads = 16
)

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

// answers reports whether the store can answer a read of a namespace, or of all for "". That
// holds for as long as the informer's count of moves stays the same.
func (p *Partition) answers(ctx context.Context, namespace string, opts ReadOptions) (cached bool, _ error) {
	if p.split == nil {
		return true, nil
	}
	if opts.Tracked {
		// Only the watch can tell of the next change, so the read waits for a namespace that is coming.
		err := p.awaitSlots(ctx, func(s *slotState) bool {
			return hasAll(s.held, namespace) || !p.inf.whole.Load() && !hasAll(s.wanted, namespace)
		})
		if errors.Is(err, errLeft) {
			return false, err
		} else if err != nil {
			return false, p.serverReadFailed(err, opts)
		}
	}
	return p.holds(namespace) && (opts.Sharded || p.split.doubt.Load() <= uint64(p.store.Delivered())), nil
}

// getFromServer returns nil if there is no such object.
func (p *Partition) getFromServer(ctx context.Context, key types.NamespacedName, opts ReadOptions) (*store.Record, error) {
	if !p.canExist(key) || !p.ByName && !p.fields.allows(store.Scope(key)) {
		return nil, nil
	}
	answer := p.selectFromServer(ctx, *p.endpoint, query{Query: store.Query{Namespace: key.Namespace, Name: key.Name}}, opts)
	if p.watchesAnyOf(store.Scope(key)) {
		p.doubtNames() // a watch of the name may be behind this answer
	}
	if len(answer.matches) == 0 {
		return nil, answer.err
	}
	return answer.matches[0], nil
}

// serverAnswer is what query.run would give for a store with the server's state.
type serverAnswer struct {
	matches, unindexed []*store.Record
	err                error
}

// selectFromServers returns an answer for each partition. The server may hold each request for
// 100 ms, and a cache may have a partition for each of a thousand namespaces.
func selectFromServers(ctx context.Context, partitions []*Partition, q query, opts ReadOptions) []serverAnswer {
	if len(partitions) == 0 {
		return nil
	}
	answers := make([]serverAnswer, len(partitions))
	var asking errgroup.Group
	asking.SetLimit(maxServerReads)
	// The goroutines get copies, so that a List which asks no server doesn't allocate them.
	for i, p := range partitions {
		q, opts := q, opts
		asking.Go(func() error {
			answers[i] = p.selectFromServer(ctx, p.Endpoint, q, opts)
			return nil
		})
	}
	_ = asking.Wait() // each answer has its own error
	return answers
}

// selectFromServer runs q on what the server has at an endpoint. It holds a page of objects at a time, beside the matches.
func (p *Partition) selectFromServer(ctx context.Context, from listwatch.Endpoint, q query, opts ReadOptions) (answer serverAnswer) {
	if q.Namespace != "" && content.IsDNS1123Label(q.Namespace) != nil {
		return answer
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
		matches, unindexed := q.run(scratch)
		answer.matches, answer.unindexed = append(answer.matches, matches...), append(answer.unindexed, unindexed...)
	}
	version, err := listPatiently(orBackground(ctx), p.pushDown(&q).restrict(from), func() func(*raw.Item) {
		answer = serverAnswer{}
		newPage()
		return func(item *raw.Item) {
			if page.Add(item); page.Len() == reflector.DefaultPageSize {
				endPage()
				newPage()
			}
		}
	})
	if err != nil {
		return serverAnswer{err: p.serverReadFailed(err, opts)}
	}
	endPage()
	p.keepUpWith(&q, answer.matches, store.ParseVersion(version))
	return answer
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
func listPatiently(ctx context.Context, from listwatch.Endpoint, begin func() func(*raw.Item)) (version string, _ error) {
	for failures, deadline := 0, time.Now().Add(strictWait); ; failures++ {
		version, err := listFresh(ctx, from, begin)
		pause := max(reflector.RetryAfter(err), refreshDelay.Delay(failures))
		if !apierrors.IsTooManyRequests(err) && reflector.RetryAfter(err) == 0 || pause > time.Until(deadline) || !backoff.Sleep(ctx, pause) {
			return version, err
		}
	}
}

// keepUpWith makes cached reads show nothing older than the server's answer to q, which is of the given version.
//
// It invalidates only the keys about which the store differs, if it can tell those. A quiet watch reaches that
// version a minute later, and until then an invalidation of the whole scope sends each key to the server.
func (p *Partition) keepUpWith(q *query, matches []*store.Record, version store.Version) {
	scope := store.InNamespace(cmp.Or(q.Namespace, p.Endpoint.Namespace))
	if scope != store.Everything {
		scope.Name = q.Name
	}
	if !version.Ordered() || p.passed(version) {
		return
	}
	state := p.split.slots.Load()
	if hasAny(state.watched.Without(state.held), scope) {
		p.require(scope, version) // it is being listed, so there is nothing to compare with
		return
	}
	answered := sets.New[store.Scope]()
	for _, r := range matches {
		if key := store.Scope(r.Key()); hasAny(state.held, key) {
			if answered.Insert(key); !p.shows(key, r.Version()) {
				p.require(key, r.Version())
			}
		}
	}
	// What an earlier answer had, the store shows by now or has invalidated. If this one lacks it, it has gone or changed.
	known := p.store.Invalidated(scope)
	cached, _ := q.run(p.store)
	for _, r := range cached {
		known = append(known, store.Scope(r.Key()))
	}
	for _, key := range known {
		if !answered.Has(key) && !p.shows(key, version) {
			p.require(key, version)
		}
	}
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
