package children

import (
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// ownedItems are what some managers own of a list that is merged by item.
type ownedItems struct {
	steps map[string]fieldpath.PathElement // by their text
	keys  []string                         // the fields that tell items apart, or none if their values do
}

func itemsOf(owners ...node) ownedItems {
	owned := ownedItems{steps: map[string]fieldpath.PathElement{}}
	add := func(step fieldpath.PathElement) {
		owned.steps[textOf(step)] = step
		owned.keys = append(owned.keys, keysOf(step)...)
	}
	for _, n := range owners {
		if n.below != nil {
			n.below.Members.Iterate(add)
			n.below.Children.Iterate(add)
		}
	}
	slices.Sort(owned.keys)
	owned.keys = slices.Compact(owned.keys)
	return owned
}

// textOf is the same for an integer and an equal float, as which managedFields have all numbers. String is not.
func textOf(step fieldpath.PathElement) string {
	text, _ := fieldpath.SerializePathElement(step) // It fails only for what JSON can't hold.
	return text
}

func keysOf(step fieldpath.PathElement) (names []string) {
	if step.Key != nil {
		for _, field := range *step.Key {
			names = append(names, field.Name)
		}
	}
	return names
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
	return fieldpath.PathElement{Key: &key}
}

// match returns the step to each wanted item, and whether all are owned.
func (o ownedItems) match(want []any) (steps []fieldpath.PathElement, all bool) {
	left := maps.Clone(o.steps)
	var inexact []int
	for i, item := range want {
		steps = append(steps, o.stepTo(item))
		text := textOf(steps[i])
		if _, exact := o.steps[text]; !exact {
			inexact = append(inexact, i)
		}
		delete(left, text)
	}
	// An item may leave a part of its key to a default, as a port does with its protocol.
	byKeys, all := map[string]map[string]fieldpath.PathElement{}, true
	for _, i := range inexact {
		given := keysOf(steps[i])
		id := fmt.Sprint(given)
		if byKeys[id] == nil {
			byKeys[id] = indexBy(given, left)
		}
		if step, owned := byKeys[id][textOf(steps[i])]; owned {
			steps[i] = step
		} else {
			all = false
		}
	}
	return steps, all
}

// indexBy returns the steps by the text that they would have with only those keys.
func indexBy(keys []string, steps map[string]fieldpath.PathElement) map[string]fieldpath.PathElement {
	index := map[string]fieldpath.PathElement{}
	for _, step := range steps {
		if step.Key != nil {
			part := slices.DeleteFunc(slices.Clone(*step.Key), func(f value.Field) bool { return !slices.Contains(keys, f.Name) })
			index[textOf(fieldpath.PathElement{Key: &part})] = step
		}
	}
	return index
}
