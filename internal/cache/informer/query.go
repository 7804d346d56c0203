package informer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/selection"

	"github.com/vane/vane/internal/cache/store"
)

// find returns the matching records, and an error for each object or namespace
// that might have added to them.
func (v *View) find(ctx context.Context, sel Selection, opts ReadOptions) (hits []hit, unsure []error, err error) {
	query, selectable, err := v.query(sel.Selector)
	if err != nil {
		return nil, nil, err
	}
	scope := store.InNamespace(sel.Namespace)
	choose := func(set *partitionSet) ([]*Partition, bool) {
		return set.forList(sel.Selector, v.opts.OwnNamespacesOnly)
	}
	partitions, _ := choose(v.partitions.Load())
	if scope == store.Everything || !prepared(partitions, scope) {
		partitions, unsure, err = v.partitionsToRead(ctx, scope, opts, choose)
	}
	if err != nil || !selectable {
		return nil, nil, err
	}
	for _, p := range partitions {
		matches, unindexed := p.store.Select(query)
		if IsCustom(sel.Labels) {
			matches, unindexed = matching(matches, sel.Labels), matching(unindexed, sel.Labels)
		}
		if err := p.absence(); err != nil {
			return nil, nil, err // the partition was emptied during this read
		}
		hits = slices.Grow(hits, len(matches))
		for _, r := range matches {
			hits = append(hits, hit{r, p})
		}
		for _, r := range unindexed {
			unsure = append(unsure, v.whyUnindexed(r))
		}
	}
	if len(query.Fields) > 0 && v.removed.Load() {
		// The index may have gone before it was asked.
		return nil, nil, v.errStopped()
	}
	return hits, unsure, nil
}

func (v *View) whyUnindexed(r *store.Record) error {
	if _, err := v.Decode(r); err != nil {
		return err
	}
	return &UndecodableError{Kind: v.Kind(), Key: r.Key(), Cause: errors.New("an index function failed on it")}
}

func (v *View) query(sel Selector) (query store.Query, selectable bool, err error) {
	query.Namespace, selectable = sel.Namespace, true
	if sel.Labels != nil && !IsCustom(sel.Labels) {
		query.Labels, selectable = sel.Labels.Requirements()
	}
	if sel.Fields == nil {
		return query, selectable, nil
	}
	requirements := sel.Fields.Requirements()
	if len(requirements) == 0 {
		return query, selectable && sel.Fields.Empty(), nil
	}
	for _, r := range requirements {
		if r.Operator != selection.Equals && r.Operator != selection.DoubleEquals {
			return query, false, fmt.Errorf("%q: non-exact field matches are not supported by the cache, which selects by equality", sel.Fields)
		}
		index := v.currentIndexes()[r.Field]
		if index == nil {
			return query, false, fmt.Errorf("listing %s: Index with name field:%s does not exist; add it with IndexField, on the Go type that is listed", v.Kind().Kind, r.Field)
		}
		query.Fields = append(query.Fields, store.FieldMatch{Index: &index.Index, Value: r.Value})
	}
	return query, selectable, nil
}
