package children

import (
	"maps"
	"reflect"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// intact reports whether nobody has changed what c sets, given that c was the last apply to live.
//
// Comparing values can't tell: the server adds defaults, respells quantities and drops empty strings,
// and a webhook may change anything. But whoever changes or removes a field takes it from its manager.
// So it is enough that we still own each field, and for that no schema is needed:
//
//	want                our entry in managedFields   so
//	replicas: 3         f:replicas: {}               it is ours, whatever its value
//	replicas: 3         -                            someone has changed it
//	args: [a, b]        f:args: {}                   the list is atomic, and ours as a whole
//	env: [{name: A}]    f:env: {k:{"name":"A"}: …}   each item is checked, and others may add more
func (c *child) intact(live snapshot) bool {
	if !slices.ContainsFunc(live.entries, func(e entry) bool { return c.applied(e) && e.fields.Has(recordPath) }) {
		return false
	}
	stored, _ := live.content["data"].(map[string]any)
	for key, wanted := range secretData(c.want) {
		if text, _ := stored[key].(string); text != wanted {
			return false
		}
	}
	fields := maps.Clone(c.want.Object)
	// A read may leave these out.
	delete(fields, "apiVersion")
	delete(fields, "kind")
	// The server ignores a status that has a subresource. Nobody then owns any of it in another way.
	if !slices.ContainsFunc(live.entries, entry.setsStatus) {
		delete(fields, "status")
	}
	return c.placeIn(live).keepsFields(fields, live.content)
}

// placeIn returns who owns what of the whole object.
func (c *child) placeIn(live snapshot) (p place) {
	for _, e := range live.entries {
		if n := (node{below: e.fields}); c.applied(e) {
			p.ours = n
		} else {
			p.others = append(p.others, n)
		}
	}
	return p
}

// node is what one manager owns of a value.
type node struct {
	member bool           // the value itself
	below  *fieldpath.Set // parts of it; nil for none
}

func (n node) descend(step fieldpath.PathElement) node {
	if n.below == nil {
		return node{}
	}
	below, _ := n.below.Children.Get(step)
	return node{n.below.Members.Has(step), below}
}

// place is who owns what of one value.
type place struct {
	ours   node
	others []node // only those that own something
}

func (p place) descend(step fieldpath.PathElement) place {
	next := place{ours: p.ours.descend(step)}
	for _, other := range p.others {
		if n := other.descend(step); n != (node{}) {
			next.others = append(next.others, n)
		}
	}
	return next
}

// othersHaveParts proves that the value is not atomic.
func (p place) othersHaveParts() bool {
	return slices.ContainsFunc(p.others, func(n node) bool { return n.below != nil })
}

func (p place) keeps(want, live any) bool {
	fields, _ := want.(map[string]any)
	items, isList := want.([]any)
	liveFields, _ := live.(map[string]any)
	liveItems, _ := live.([]any)
	switch {
	case p.ours.below != nil && isList:
		return p.keepsItems(items, liveItems)
	case p.ours.below != nil:
		return p.keepsFields(fields, liveFields)
	case p.ours.member && len(items) > 0:
		// It is atomic, unless all our items were taken from it.
		return len(liveItems) > 0 && !p.othersHaveParts()
	case p.ours.member:
		return !p.lostAllFields(fields, liveFields)
	case want == nil || isList && len(items) == 0:
		// Nobody owns an empty list that is merged by item, and others may add to it.
		return isEmpty(live) || !slices.ContainsFunc(p.others, func(n node) bool { return n.below == nil })
	}
	return reflect.DeepEqual(want, live) // as for a name, which nobody owns
}

func (p place) keepsFields(want, live map[string]any) bool {
	for name, field := range want {
		if !p.descend(fieldpath.FieldNameElement(name)).keeps(field, live[name]) {
			return false
		}
	}
	return true
}

// lostAllFields tells a map whose fields were all taken from us from an atomic one. Both are
// ours, with nothing below.
func (p place) lostAllFields(want, live map[string]any) bool {
	for name, field := range want {
		// The server may drop a zero from an atomic struct. That leaves the rest, in which others own nothing.
		_, isList := field.([]any)
		required := !isEmpty(field) || field != nil && !isList && (len(live) == 0 || p.othersHaveParts())
		if live[name] == nil && required || len(p.descend(fieldpath.FieldNameElement(name)).others) > 0 {
			return true
		}
	}
	return false
}

// keepsItems also checks the order, which a foreign write can change without taking anything.
func (p place) keepsItems(want, live []any) bool {
	owned := itemsOf(p.ours)
	steps, ok := owned.match(want)
	if !ok {
		return false
	}
	positions := map[string]int{}
	for i, item := range live {
		positions[textOf(owned.stepTo(item))] = i
	}
	last := -1
	for i, step := range steps {
		var stored any
		if at, found := positions[textOf(step)]; found {
			if at < last {
				return false
			}
			stored, last = live[at], at
		}
		if !p.descend(step).keeps(want[i], stored) {
			return false
		}
	}
	return true
}

// isEmpty reports whether the server may leave a value out.
func isEmpty(v any) bool {
	switch v := v.(type) {
	case map[string]any:
		return len(v) == 0
	case []any:
		return len(v) == 0
	}
	return v == nil || reflect.ValueOf(v).IsZero()
}
