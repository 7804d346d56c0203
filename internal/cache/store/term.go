package store

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"slices"
	"strconv"

	"github.com/vane/vane/internal/encoding/raw"
)

// term is something that an index knows about an object, such as its namespace, that it has a
// label, or that label's value. It is a hash of 128 bits with random seeds, which is too wide
// for two to collide, so the indexes keep no strings.
type term struct{ high, low uint64 }

// role is what a text stands for. Each has seeds of its own, so one text gives a different term in each.
type role struct{ high, low maphash.Seed }

func newRole() role { return role{maphash.MakeSeed(), maphash.MakeSeed()} }

var asNamespace, asLabelKey, asValue = newRole(), newRole(), newRole()

func (r role) term(text string) term {
	return term{maphash.String(r.high, text), maphash.String(r.low, text)}
}

func (r role) termOfBytes(text []byte) term {
	return term{maphash.Bytes(r.high, text), maphash.Bytes(r.low, text)}
}

// withValue returns the term of a whole label, from those of its key and value.
func (key term) withValue(value term) term { return term{key.high ^ value.high, key.low ^ value.low} }

// withNumber returns the further term of a label whose value is a number. Those of one key are in
// the order of their numbers, which serves the operators > and <.
func (key term) withNumber(n int64) term { return term{^key.high, uint64(n) ^ 1<<63} }

func (t term) less(other term) bool {
	return t.high < other.high || t.high == other.high && t.low < other.low
}

func (t term) compare(other term) int {
	if t.high != other.high {
		return cmp.Compare(t.high, other.high)
	}
	return cmp.Compare(t.low, other.low)
}

// asSet sorts terms, and drops those that are repeated.
func asSet(terms []term) []term {
	slices.SortFunc(terms, term.compare)
	return slices.Compact(terms)
}

// metadataTerms returns the terms of a record's namespace and labels, or none for nil. If
// the item that it was made of is given, the record is unpacked only if a transform has altered it.
func metadataTerms(r *Record, item *raw.Item) (terms []term) {
	switch {
	case r == nil:
	case item != nil && r.Altered() == Nothing:
		terms = termsOf(asNamespace.termOfBytes(item.Meta.Namespace), item.Meta.Labels)
	default:
		r.Scan(func(meta *raw.Meta) { terms = termsOf(asNamespace.term(r.Key().Namespace), meta.Labels) })
	}
	return terms
}

func termsOf(namespace term, labels []raw.Label) []term {
	terms := append(make([]term, 0, 2+2*len(labels)), namespace)
	for _, label := range labels {
		key := asLabelKey.termOfBytes(label.Key)
		terms = append(terms, key, key.withValue(asValue.termOfBytes(label.Value)))
		if n, ok := parseNumber(label.Value); ok {
			terms = append(terms, key.withNumber(n))
		}
	}
	return asSet(terms)
}

func parseNumber(text []byte) (n int64, ok bool) {
	// Most values are no numbers, and ParseInt allocates an error for those.
	if len(text) == 0 || bytes.ContainsFunc(text[1:], func(c rune) bool { return c < '0' || c > '9' }) {
		return 0, false
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	return n, err == nil
}
