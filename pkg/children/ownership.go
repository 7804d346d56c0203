package children

import (
	"slices"
	"sort"
	"strings"

	"github.com/vane/vane/internal/encoding/jsontree"
)

// This file reads the FieldsV1 of managedFields. In them, the name of each field is a step:
//
//	f:replicas      to a field
//	k:{"name":"A"}  to the item of a list that has those keys
//	v:"a"           to the item of a set that has that value
//	.               nowhere: the manager owns the value itself, beside its parts. {} says so too

// node is what one manager owns of a value. The zero node owns nothing.
type node struct{ steps *jsontree.Value }

func (n node) owns() bool { return n.steps != nil }

// member reports whether n owns the value itself.
func (n node) member() bool {
	return n.owns() && (len(n.steps.Parts) == 0 || n.steps.Parts[0].Name == ".")
}

// hasParts reports whether n owns something within the value.
func (n node) hasParts() bool {
	return n.owns() && len(n.steps.Parts) > 0 && n.steps.Parts[len(n.steps.Parts)-1].Name != "."
}

func (n node) descend(step string) node {
	if n.owns() {
		if next := n.steps.Field(step); next != jsontree.None {
			return node{next}
		}
	}
	return node{}
}

// field is descend("f:" + name), without making that string.
func (n node) field(name string) node {
	if !n.owns() {
		return node{}
	}
	steps := n.steps.Parts
	i, found := sort.Find(len(steps), func(i int) int {
		if other, isField := strings.CutPrefix(steps[i].Name, "f:"); isField {
			return strings.Compare(name, other)
		}
		return strings.Compare("f:", steps[i].Name)
	})
	if !found {
		return node{}
	}
	return node{&steps[i]}
}

// place is who owns what of one value.
type place struct {
	ours   node
	others []node // only those that own something
}

func (p place) descend(step string) place { return p.next(node.descend, step) }

func (p place) field(name string) place { return p.next(node.field, name) }

func (p place) next(by func(node, string) node, to string) place {
	next := place{ours: by(p.ours, to)}
	for _, other := range p.others {
		if n := by(other, to); n.owns() {
			next.others = append(next.others, n)
		}
	}
	return next
}

// othersHaveParts proves that the value is not atomic.
func (p place) othersHaveParts() bool { return slices.ContainsFunc(p.others, node.hasParts) }

// ownedItems are what some managers own of a list that is merged by item.
type ownedItems struct {
	items []ownedItem // in the order of compare
	keyed bool        // Otherwise their values tell them apart.
	keys  []string
}

type ownedItem struct {
	step string
	id   *jsontree.Value // its keys, or its value
}

// notOwned is the index of an item that is not among the ownedItems.
const notOwned = -1

func (c *child) itemsOf(owners ...node) (owned ownedItems) {
	for _, n := range owners {
		if !n.hasParts() {
			continue
		}
		ids := make([]jsontree.Value, len(n.steps.Parts))
		owned.items = slices.Grow(owned.items, len(ids))
		for i := range ids {
			step := n.steps.Parts[i].Name
			keyed := strings.HasPrefix(step, "k:")
			if !keyed && !strings.HasPrefix(step, "v:") {
				continue
			}
			var err error
			if ids[i], err = c.trees.Parse([]byte(step[2:])); err != nil {
				continue // so it counts as not owned
			}
			owned.items, owned.keyed = append(owned.items, ownedItem{step, &ids[i]}), owned.keyed || keyed
			for _, key := range ids[i].Fields() {
				if keyed && !slices.Contains(owned.keys, key.Name) {
					owned.keys = append(owned.keys, key.Name)
				}
			}
		}
	}
	return owned.sorted()
}

func (o ownedItems) sorted() ownedItems {
	slices.SortFunc(o.items, func(a, b ownedItem) int { return o.compare(a, b.id) })
	return o
}

func (o ownedItems) compare(owned ownedItem, item *jsontree.Value) int {
	if !o.keyed {
		return jsontree.Compare(owned.id, item)
	}
	for _, key := range o.keys {
		if order := jsontree.Compare(owned.id.Field(key), item.Field(key)); order != 0 {
			return order
		}
	}
	return 0
}

// find returns the index of an item that has all its keys.
func (o ownedItems) find(item *jsontree.Value) int {
	if i, found := slices.BinarySearchFunc(o.items, item, o.compare); found {
		return i
	}
	return notOwned
}

// keysIn returns those that an item has.
func (o ownedItems) keysIn(item *jsontree.Value) []string {
	return slices.DeleteFunc(slices.Clone(o.keys), func(key string) bool { return item.Field(key).Kind == jsontree.Null })
}

// match returns the index of each wanted item. One may leave a part of its key to a default, as a port does with its protocol.
func (o ownedItems) match(want []jsontree.Value) []int {
	matches := make([]int, len(want))
	for i := range want {
		matches[i] = o.find(&want[i])
	}
	if !o.keyed || !slices.Contains(matches, notOwned) {
		return matches
	}
	left := slices.Clone(o.items)
	for _, found := range matches {
		if found != notOwned {
			left[found] = ownedItem{}
		}
	}
	left = slices.DeleteFunc(left, func(item ownedItem) bool { return item.id == nil })
	var byKeys []ownedItems // the items that are left, for each choice of keys
	for i := range want {
		if matches[i] != notOwned {
			continue
		}
		given := o.keysIn(&want[i])
		at := slices.IndexFunc(byKeys, func(some ownedItems) bool { return slices.Equal(some.keys, given) })
		if at < 0 {
			at, byKeys = len(byKeys), append(byKeys, ownedItems{slices.Clone(left), true, given}.sorted())
		}
		if found := byKeys[at].find(&want[i]); found != notOwned {
			matches[i] = o.find(byKeys[at].items[found].id)
		}
	}
	return matches
}

// stepTo also has a step for an item that nobody owns.
func (c *child) stepTo(item *jsontree.Value, o ownedItems) string {
	if found := o.find(item); found != notOwned {
		return o.items[found].step
	}
	if !o.keyed {
		return "v:" + string(c.trees.JSON(*item))
	}
	var keys []jsontree.Value
	for _, key := range o.keysIn(item) {
		keys = append(keys, *item.Field(key))
	}
	return "k:" + string(c.trees.JSON(c.trees.Object(keys...)))
}
