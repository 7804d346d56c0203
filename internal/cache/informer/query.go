package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/vane/vane/internal/cache/selectors"
	"github.com/vane/vane/internal/cache/store"
	"github.com/vane/vane/internal/encoding/raw"
)

// find returns the matching records of a window, sorted by key, and an error for each object or namespace
// that might have added to them. With a limit, it takes just one more than that from each store.
func (v *View) find(ctx context.Context, sel Selection, opts ReadOptions, w *window) (hits []hit, unsure []error, err error) {
	moves := v.moves.Load()
	if refresh := opts.Lags.await(ctx, v.Informer, store.InNamespace(sel.Namespace)); refresh {
		opts.SkipRefresh = false
	}
	q, err := v.query(sel.Selector)
	if err != nil {
		return nil, nil, cmp.Or(checkListable(v.Partitions()), err) // names can't have the index that is missing
	}
	sel.Namespace = q.Namespace
	scope := store.InNamespace(sel.Namespace)
	choose := func(set *partitionSet) ([]*Partition, bool) {
		return w.choose(set, sel, v.opts.OwnNamespacesOnly)
	}
	partitions, _ := choose(v.partitions.Load())
	if scope == store.Everything || !prepared(partitions, scope) {
		partitions, unsure, err = v.partitionsToRead(ctx, scope, opts, choose)
	}
	err = cmp.Or(err, checkListable(partitions))
	if err != nil || q.nothing {
		return nil, nil, err
	}
	page, sorted := q, true
	if page.After = sel.After; sel.Limit > 0 && sel.Limit < math.MaxInt {
		page.Limit = sel.Limit + 1
	}
	add := func(from *Partition, matches, unindexed []*store.Record) {
		if len(hits) > 0 && len(matches) > 0 && store.CompareKeys(hits[len(hits)-1].Record, matches[0]) > 0 {
			sorted = false
		}
		hits = slices.Grow(hits, len(matches))
		for _, r := range matches {
			hits = append(hits, hit{r, from})
		}
		for _, r := range unindexed {
			unsure = append(unsure, v.whyUnindexed(r))
		}
	}
	var uncached []*Partition
	for _, p := range partitions {
		switch cached, err := p.answers(ctx, q.Namespace, opts); {
		case err != nil && p.mayBeLeftOut(scope) && !mustRepeat(err):
			unsure = append(unsure, err)
		case err != nil:
			return nil, nil, err
		case !cached:
			uncached = append(uncached, p)
		default:
			matches, unindexed := page.run(p.store)
			if err := p.absence(); err != nil {
				return nil, nil, err // the partition was emptied during this read
			}
			add(p, matches, unindexed)
		}
	}
	if v.moves.Load() != moves {
		return nil, nil, errMoved
	}
	for i, answer := range selectFromServers(ctx, uncached, q, opts) {
		switch {
		case answer.err == nil:
			add(nil, slices.DeleteFunc(answer.matches, page.passed), slices.DeleteFunc(answer.unindexed, page.passed))
			sorted = false
		case uncached[i].mayBeLeftOut(scope):
			unsure = append(unsure, answer.err)
		default:
			return nil, nil, answer.err
		}
	}
	if len(q.Fields) > 0 && v.removed.Load() {
		// The index may have gone before it was asked.
		return nil, nil, v.errStopped()
	}
	if !sorted {
		slices.SortFunc(hits, func(a, b hit) int { return store.CompareKeys(a.Record, b.Record) })
	}
	return hits, unsure, nil
}

func (v *View) whyUnindexed(r *store.Record) error {
	if _, err := v.Decode(r); err != nil {
		return err
	}
	return &UndecodableError{Kind: v.Kind(), Key: r.Key(), Cause: errors.New("an index function failed on it")}
}

// query is a Selector as a view answers it: from the store's indexes, as far as those go.
type query struct {
	store.Query
	nothing bool
	// These are tested on each record that the store gives.
	byKey  fields.Requirements
	custom labels.Selector
}

func (v *View) query(sel Selector) (q query, err error) {
	q.Namespace = sel.Namespace
	if selectors.IsCustom(sel.Labels) {
		q.custom = sel.Labels
	} else if sel.Labels != nil {
		var selectable bool
		q.Labels, selectable = sel.Labels.Requirements()
		q.nothing = !selectable
	}
	if sel.Fields == nil {
		return q, nil
	}
	q.nothing = q.nothing || selectors.HasNothing(sel.Fields)
	for _, r := range sel.Fields.Requirements() {
		exact := r.Operator == selection.Equals || r.Operator == selection.DoubleEquals
		switch index := v.currentIndexes()[r.Field]; {
		case exact && index != nil:
			q.Fields = append(q.Fields, store.FieldMatch{Index: &index.Index, Value: r.Value})
		case selectors.IsKeyField(r.Field):
			q.byKey = append(q.byKey, r)
			if exact && r.Field == selectors.NameField {
				q.Name = r.Value
			} else if exact && q.Namespace == "" {
				q.Namespace = r.Value
			}
		case !exact:
			// An index may leave out objects, or have several values for one, so it can't tell what the server would.
			return q, fmt.Errorf("%q: non-exact field matches are not supported by the cache, except on %s and %s", sel.Fields, selectors.NameField, selectors.NamespaceField)
		default:
			return q, fmt.Errorf("listing %s: Index with name field:%s does not exist; add it with IndexField, on the Go type that is listed (%s), since each type has its own indexes",
				v.Kind().Kind, r.Field, v.Type.GoType())
		}
	}
	return q, nil
}

// run returns the matching records, and those that an index couldn't read. It may go beyond the limit.
func (q *query) run(s *store.Store) (matches, unindexed []*store.Record) {
	if q.byKey == nil && q.custom == nil {
		return s.Select(q.Query)
	}
	// A selector of the user's must not run under the store's lock. Each try starts over, so that
	// the result is the state of one moment.
	for wider := q.Query; ; wider.Limit *= growth {
		matches, unindexed = s.Select(wider)
		reachedEnd := wider.Limit == 0 || len(matches) < wider.Limit
		if matches = slices.DeleteFunc(matches, q.rejects); reachedEnd || len(matches) >= q.Limit {
			return matches, slices.DeleteFunc(unindexed, q.rejects)
		}
	}
}

// passed reports whether a record belongs to an earlier page.
func (q *query) passed(r *store.Record) bool {
	return q.After.Name != "" && selectors.CompareKeys(r.Key(), q.After) <= 0
}

func (q *query) rejects(r *store.Record) bool {
	for _, required := range q.byKey {
		if !selectors.MatchesKey(required, r.Key()) {
			return true
		}
	}
	if q.custom == nil {
		return false
	}
	var set labels.Set
	r.Scan(func(meta *raw.Meta) { set = labelSet(meta) })
	return !q.custom.Matches(set)
}

// UsesIndex reports whether the informer's view of a Go type can answer a field selector, and
// has an index for it.
func (inf *Informer) UsesIndex(goType reflect.Type, byField fields.Selector) bool {
	return slices.ContainsFunc(inf.currentViews(), func(v *View) bool {
		if v.Type.GoType() != goType {
			return false
		}
		q, err := v.query(Selector{Fields: byField})
		return err == nil && len(q.Fields) > 0
	})
}
