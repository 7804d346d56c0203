package children

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// intact reports whether nobody has changed what want sets, given that want was the last apply to live.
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
func intact(want *unstructured.Unstructured, live map[string]any, entries []entry) bool {
	i := slices.IndexFunc(entries, func(e entry) bool { return e.applied() && e.fields.Has(recordPath) })
	if i < 0 {
		return false
	}
	stored, _ := live["data"].(map[string]any)
	for key, wanted := range secretData(want) {
		if text, _ := stored[key].(string); text != wanted {
			return false
		}
	}
	at := place{ours: node{below: entries[i].fields}}
	for j, e := range entries {
		if j != i {
			at.others = append(at.others, node{below: e.fields})
		}
	}
	fields := maps.Clone(want.Object)
	// A read may leave out the first two, and the server ignores a status that has a subresource.
	for _, unowned := range []string{"apiVersion", "kind", "status"} {
		delete(fields, unowned)
	}
	return at.keepsFields(fields, live)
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
		if live[name] == nil && !isEmpty(field) || len(p.descend(fieldpath.FieldNameElement(name)).others) > 0 {
			return true
		}
	}
	return false
}

// keepsItems also checks the order, which a foreign write can change without taking anything.
func (p place) keepsItems(want, live []any) bool {
	owned := itemsOf(p.ours.below)
	steps, ok := owned.match(want)
	if !ok {
		return false
	}
	positions := map[string]int{}
	for i, item := range live {
		positions[owned.stepTo(item).String()] = i
	}
	last := -1
	for i, step := range steps {
		var stored any
		if at, found := positions[step.String()]; found {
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

// ownedItems are ours of a list that is merged by item.
type ownedItems struct {
	steps map[string]fieldpath.PathElement // by their text
	keys  []string                         // the fields that tell items apart, or none if their values do
}

func itemsOf(set *fieldpath.Set) ownedItems {
	owned := ownedItems{steps: map[string]fieldpath.PathElement{}}
	add := func(step fieldpath.PathElement) {
		owned.steps[step.String()] = step
		if step.Key != nil {
			for _, key := range *step.Key {
				if !slices.Contains(owned.keys, key.Name) {
					owned.keys = append(owned.keys, key.Name)
				}
			}
		}
	}
	set.Members.Iterate(add)
	set.Children.Iterate(add)
	return owned
}

func (o ownedItems) stepTo(item any) fieldpath.PathElement {
	if o.keys == nil {
		return fieldpath.ValueElement(value.NewValueInterface(item))
	}
	fields, _ := item.(map[string]any)
	var key value.FieldList
	for _, name := range o.keys {
		if fields[name] != nil {
			key = append(key, value.Field{Name: name, Value: value.NewValueInterface(fields[name])})
		}
	}
	key.Sort()
	return fieldpath.PathElement{Key: &key}
}

// match returns the step to each wanted item, if all are ours.
func (o ownedItems) match(want []any) (steps []fieldpath.PathElement, ok bool) {
	left := maps.Clone(o.steps)
	for _, item := range want {
		step := o.stepTo(item)
		steps = append(steps, step)
		delete(left, step.String())
	}
	// An item may leave a part of its key to a default, as a port does with its protocol.
	defaulted := map[string]fieldpath.PathElement{}
	for _, step := range left {
		for _, shorter := range partsOf(step) {
			defaulted[shorter.String()] = step
		}
	}
	for i, step := range steps {
		if _, exact := o.steps[step.String()]; !exact {
			if steps[i], ok = defaulted[step.String()]; !ok {
				return nil, false
			}
		}
	}
	return steps, true
}

// partsOf returns the steps that have only some of the fields of step's key.
func partsOf(step fieldpath.PathElement) (parts []fieldpath.PathElement) {
	if step.Key == nil {
		return nil
	}
	keys := []value.FieldList{nil}
	for _, field := range *step.Key {
		for _, key := range keys {
			keys = append(keys, append(slices.Clip(key), field))
		}
	}
	for _, key := range keys {
		parts = append(parts, fieldpath.PathElement{Key: &key})
	}
	return parts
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
