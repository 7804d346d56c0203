package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/vane/vane/internal/cache/store"
)

// maxNamedErrors is how many gaps the error of a List names.
const maxNamedErrors = 10

// ReadOptions apply to one Get or List.
type ReadOptions struct {
	// Share overrides PartitionConfig.ShareObjects.
	Share *bool
	// SkipRefresh accepts a state that may be older than a write with unknown outcome.
	SkipRefresh bool
	// Strict fails the read if the server can't be asked about such a write. Any other
	// read waits for the server for a second at most, and then shows what is cached.
	// Only a strict read fails at once if the first list is denied.
	Strict bool
	// Unanswered, if not nil, is set when the read fails in one of those two ways, which may pass.
	Unanswered *atomic.Bool
	// Lags are those of the reconcile that reads. They hold in spite of SkipRefresh.
	Lags Lags
	// Sharded says that a controller reads which follows the informer's Share, and Tracked that the
	// reader relies on hearing of the next change.
	Sharded, Tracked bool
}

// prepare makes the partition fit for a read of a key or namespace.
func (p *Partition) prepare(ctx context.Context, read store.Scope, opts ReadOptions, w *readWait) error {
	recovered := p.health.Load().recovered
	err := p.ready(ctx, !opts.Strict)
	if err != nil && !opts.Strict && recovered != nil && p.inf.opts.OnReadFailed != nil {
		p.inf.opts.OnReadFailed(recovered)
	}
	unanswered := isDenial(err) && !p.BestEffort
	if err == nil && !opts.SkipRefresh {
		err = p.refreshInvalid(ctx, read, w)
		unanswered = err != nil
	}
	if unanswered && opts.Unanswered != nil {
		opts.Unanswered.Store(true)
	}
	return err
}

// prepared reports whether a read of a key or namespace can skip partitionsToRead, as nearly all
// can: it needs one partition, whose watch works, and no own write waits for a refresh.
func prepared(partitions []*Partition, read store.Scope) bool {
	if len(partitions) != 1 {
		return false
	}
	return partitions[0].health.Load().works() && len(partitions[0].store.Invalidated(read)) == 0
}

// mayBeLeftOut reports whether a read goes on without the partition if that can't be read.
func (p *Partition) mayBeLeftOut(read store.Scope) bool {
	return p.BestEffort && read == store.Everything
}

// partitionsToRead returns the partitions that choose picks, each prepared for the read. In a
// read of everything, a best-effort one that can't be read is left out, with its error in gaps.
func (inf *Informer) partitionsToRead(
	ctx context.Context, read store.Scope, opts ReadOptions, choose func(*partitionSet) (_ []*Partition, covered bool),
) (ready []*Partition, gaps []error, err error) {
	chosen, covered := choose(inf.partitions.Load())
	if inf.opts.Partitioner != nil && (!covered || read == store.Everything) {
		// A partition may be about to join. Once one kind can be read in a namespace, all must be.
		set, err := inf.wantedPartitions(ctx)
		if err != nil {
			return nil, nil, err
		}
		chosen, covered = choose(set)
	}
	if !covered {
		return nil, nil, inf.notCovered(read)
	}
	w := &readWait{strict: opts.Strict}
	var failed []*Partition
	for _, p := range chosen {
		switch err := p.prepare(ctx, read, opts, w); {
		case p.hasLeft():
			return inf.partitionsToRead(ctx, read, opts, choose)
		case err == nil:
		case p.mayBeLeftOut(read):
			failed, gaps = append(failed, p), append(gaps, err)
		default:
			return nil, nil, err
		}
	}
	if len(failed) > 0 {
		chosen = slices.DeleteFunc(slices.Clone(chosen), sets.New(failed...).Has)
	}
	return chosen, gaps, nil
}

// Get replaces obj, which is of the view's type, with the cached object.
//
// NotFound means that the key belongs to a partition, which lacks it. A partition that selects by
// labels, or by other fields that change, can't tell that: it gives a *NotCoveredError instead.
func (v *View) Get(ctx context.Context, key types.NamespacedName, obj runtime.Object, opts ReadOptions) error {
	h, shared, err := v.findKey(ctx, key, opts)
	for mustRepeat(err) {
		h, shared, err = v.findKey(ctx, key, opts)
	}
	switch {
	case err != nil:
		return err
	case shared != nil:
		return assign(obj, shared)
	}
	return v.read(h, obj, opts)
}

// errMoved ends a read during which slots have come or gone.
var errMoved = errors.New("the partition's slots have changed")

// mustRepeat reports whether a read has failed only because the cache changed shape meanwhile.
func mustRepeat(err error) bool { return errors.Is(err, errMoved) || errors.Is(err, errLeft) }

// findKey is one attempt of a Get. Without an error, the hit has a record. If the read
// shares objects, that of the record may come with it.
func (v *View) findKey(ctx context.Context, key types.NamespacedName, opts ReadOptions) (h hit, shared runtime.Object, err error) {
	moves := v.moves.Load()
	scope := store.Scope(key)
	if key.Name == "" {
		// No object has an empty name, and as a scope it would mean the whole namespace.
		scope.Name, opts.SkipRefresh = unnamed, true
	} else if refresh := opts.Lags.await(ctx, v.Informer, scope); refresh {
		opts.SkipRefresh = false
	}
	partitions := v.partitions.Load().mayHold(scope)
	if !prepared(partitions, scope) {
		partitions, _, err = v.partitionsToRead(ctx, scope, opts, func(set *partitionSet) ([]*Partition, bool) {
			found := set.mayHold(scope)
			return found, found != nil
		})
		if err != nil {
			return h, nil, err
		}
	}
	p, cached := partitions[0], true
	if key.Namespace != "" {
		cached, err = p.answers(ctx, key.Namespace, opts)
	}
	switch {
	case err != nil:
	case !cached:
		h.Record, err = p.getFromServer(ctx, key, opts)
	default:
		if len(partitions) == 1 && p.shares(opts) {
			h.Record, shared = p.store.GetShared(key, v)
		}
		if shared == nil {
			h = newest(partitions, key)
		}
		if v.moves.Load() != moves {
			err = errMoved
		} else if h.Record == nil && p.ByName {
			h, err = p.getByName(ctx, key, opts)
		}
	}
	if err == nil && h.Record == nil {
		err = cmp.Or(h.partition, p).errMissing(scope, key.Name)
	}
	return h, shared, err
}

// errMissing is the error of a Get that has found nothing.
func (p *Partition) errMissing(read store.Scope, name string) error {
	if err := p.absence(); err != nil {
		return err // the partition was emptied during this read
	}
	if !p.covers.byKey() {
		return p.inf.notCovered(read)
	}
	// The kind stands for the resource, as in controller-runtime, since operators
	// and their tests match this message.
	resource := p.Endpoint.Resource.GroupResource()
	resource.Resource = p.inf.Kind().Kind
	return apierrors.NewNotFound(resource, name)
}

// hit is a record that a read has found.
type hit struct {
	*store.Record
	partition *Partition // nil for a record from the server
}

func (p *Partition) shares(opts ReadOptions) bool { return ptr.Deref(opts.Share, p.ShareObjects) }

func (v *View) read(h hit, obj runtime.Object, opts ReadOptions) error {
	if h.partition == nil {
		err := v.decodeInto(h.Record, obj)
		if err == nil {
			v.tagOrigin(obj, h.Record)
		}
		return err
	}
	if !h.partition.shares(opts) {
		return v.copyInto(h.Record, obj)
	}
	shared, err := h.partition.store.Share(h.Record, v)
	if err != nil {
		return err
	}
	return assign(obj, shared)
}

// Selection is what a List asks for.
type Selection struct {
	Selector
	// After and Limit cut a page from the objects, which are sorted by key.
	After types.NamespacedName
	Limit int
	// Except, if not nil, tells the objects that List leaves out of its page.
	Except func(types.NamespacedName) bool
}

// List sets items, a slice of the view's objects or of pointers to them, to the
// selected objects. If a limit cut them short, last is the key to go on from.
//
// It fails if the partitions don't cover the selection. To decide that, it takes an index to
// mean the same as the server's field of that name.
//
// It leaves out objects that can't be decoded, and best-effort partitions that can't be
// read. The error is then an *IncompleteError. An event handler gets no such error: it would
// give up, and enqueue nothing for the objects that could be read.
func (v *View) List(ctx context.Context, sel Selection, items reflect.Value, opts ReadOptions) (last *types.NamespacedName, err error) {
	hits, last, failures, err := v.findPage(ctx, sel, opts)
	if err != nil {
		return nil, err
	}
	if sel.Except != nil {
		hits = slices.DeleteFunc(hits, func(h hit) bool { return sel.Except(h.Key()) })
	}
	slice, n := reflect.MakeSlice(items.Type(), len(hits), len(hits)), 0
	for _, h := range hits {
		target := slice.Index(n)
		if target.Kind() == reflect.Pointer {
			target.Set(reflect.ValueOf(v.Type.New()))
		} else {
			target = target.Addr()
		}
		if err := v.read(h, target.Interface().(runtime.Object), opts); err != nil {
			failures = append(failures, err)
		} else {
			n++
		}
	}
	items.Set(slice)
	items.SetLen(n)

	if len(failures) > 0 && !v.opts.inHandler(ctx) {
		err = &IncompleteError{gaps: len(failures), named: failures[:min(len(failures), maxNamedErrors)]}
	}
	return last, err
}

// IncompleteError is the error of a List that has set its items, but not all of them.
type IncompleteError struct {
	gaps  int
	named []error
}

func (e *IncompleteError) Error() string {
	return fmt.Sprintf("the list leaves out %d of its objects or namespaces: %v", e.gaps, errors.Join(e.named...))
}

func (e *IncompleteError) Unwrap() []error { return e.named }
