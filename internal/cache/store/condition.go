package store

import (
	"math"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// condition is met by the rows that have any of its terms.
type condition struct {
	index *termIndex
	terms []cursor
	kind  conditionKind
}

type conditionKind uint8

const (
	anyOf   conditionKind = iota
	noneOf                // is met by the other rows
	inRange               // takes its two terms as the first and last of many
)

// cursor is a term during a search, which goes through the blocks in order.
type cursor struct {
	term term
	// Once it has been sought, next is the first block ahead that may have the term.
	sought bool
	next   position
}

// seek returns the first position from the given one on at which no condition lacks all its terms.
// Each skips ahead in turn, so the narrowest sets the pace.
func (t *table) seek(conditions []condition, from position) position {
	for i, agreed := 0, 0; agreed < len(conditions) && from != nowhere; i = (i + 1) % len(conditions) {
		if next := conditions[i].seek(from, t.positions); next == from {
			agreed++
		} else {
			from, agreed = next, 1
		}
	}
	return from
}

func (c *condition) seek(from position, positions []position) position {
	if c.kind != anyOf {
		return from
	}
	first := nowhere
	for i := range c.terms {
		cur := &c.terms[i]
		if cur.next < from || !cur.sought {
			cur.next, cur.sought = c.index.postings.seek(cur.term, from, positions), true
		}
		first = min(first, cur.next)
	}
	return first
}

// rows returns the rows of a block that meet the condition, and perhaps unused ones.
func (c *condition) rows(b blockID, p position) (rows rowMask) {
	if c.kind == inRange {
		return c.index.between(b, c.terms[0].term, c.terms[1].term)
	}
	for _, cur := range c.terms {
		if cur.next <= p {
			rows |= c.index.between(b, cur.term, cur.term)
		}
	}
	if c.kind == noneOf {
		return ^rows
	}
	return rows
}

// conditions translates a query. It fails if the table lacks one of its indexes.
func (t *table) conditions(q Query) (all []condition, ok bool) {
	all = make([]condition, 0, 2+len(q.Labels)+len(q.Fields))
	cursors := make([]cursor, 0, cap(all)+len(q.Fields))
	add := func(index *termIndex, kind conditionKind, terms ...term) {
		start := len(cursors)
		for _, t := range terms {
			cursors = append(cursors, cursor{term: t})
		}
		all = append(all, condition{index, cursors[start:], kind})
	}
	if q.Namespace != "" {
		add(&t.metadata, anyOf, asNamespace.term(q.Namespace))
	}
	if names := t.field(byName); names != nil && q.Name != "" {
		add(&names.termIndex, anyOf, asValue.term(q.Name))
	}
	for _, match := range q.Fields {
		f := t.field(match.Index)
		if f == nil {
			return nil, false
		}
		add(&f.termIndex, anyOf, asValue.term(match.Value), unknownValue)
	}
	for i := range q.Labels {
		r, kind := &q.Labels[i], anyOf
		key := asLabelKey.term(r.Key())
		switch r.Operator() {
		case selection.Exists:
			add(&t.metadata, anyOf, key)
		case selection.DoesNotExist:
			add(&t.metadata, noneOf, key)
		case selection.GreaterThan, selection.LessThan:
			first, last := numbersOf(r)
			add(&t.metadata, anyOf, key)
			add(&t.metadata, inRange, key.withNumber(first), key.withNumber(last))
		case selection.NotIn, selection.NotEquals:
			kind = noneOf
			fallthrough
		default:
			terms := make([]term, 0, 8)
			for _, value := range r.ValuesUnsorted() {
				terms = append(terms, key.withValue(asValue.term(value)))
			}
			add(&t.metadata, kind, terms...)
		}
	}
	return all, true
}

// numbersOf returns the range that a requirement with > or < allows. If that is empty, last is before first.
func numbersOf(r *labels.Requirement) (first, last int64) {
	values := r.ValuesUnsorted()
	if len(values) != 1 {
		return 1, 0
	}
	switch n, err := strconv.ParseInt(values[0], 10, 64); {
	case err == nil && r.Operator() == selection.GreaterThan && n < math.MaxInt64:
		return n + 1, math.MaxInt64
	case err == nil && r.Operator() == selection.LessThan && n > math.MinInt64:
		return math.MinInt64, n - 1
	default:
		return 1, 0
	}
}
