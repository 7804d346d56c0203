package children

import (
	"slices"

	"github.com/vane/vane/internal/encoding/jsontree"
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
func (c *child) intact(live *snapshot) bool {
	if !live.owners.ours.field("metadata").field("annotations").field(recordAnnotation).member() {
		return false
	}
	for _, wanted := range c.secretData() {
		if live.content.Field("data").Field(wanted.Name).Text != wanted.Text {
			return false
		}
	}
	for i := range c.want.Parts {
		switch want := &c.want.Parts[i]; {
		case want.Name == "apiVersion" || want.Name == "kind": // A read may leave these out.
		case want.Name == "status" && !live.setsStatus: // The server ignores a status that has a subresource.
		case !c.keeps(live.owners.field(want.Name), want, live.content.Field(want.Name)):
			return false
		}
	}
	return true
}

func (c *child) keeps(p place, want, live *jsontree.Value) bool {
	isList := want.Kind == jsontree.List
	switch {
	case p.ours.hasParts() && isList:
		return c.keepsItems(p, want.Parts, live.Items())
	case p.ours.hasParts():
		for i := range want.Parts {
			if field := &want.Parts[i]; !c.keeps(p.field(field.Name), field, live.Field(field.Name)) {
				return false
			}
		}
		return true
	case p.ours.member() && len(want.Items()) > 0:
		// It is atomic, unless all our items were taken from it.
		return len(live.Items()) > 0 && !p.othersHaveParts()
	case p.ours.member():
		return !p.lostAllFields(want, live)
	case want.Kind == jsontree.Null || isList && len(want.Parts) == 0:
		// Nobody owns an empty list that is merged by item, and others may add to it.
		return live.IsEmpty() || !slices.ContainsFunc(p.others, func(n node) bool { return !n.hasParts() })
	}
	return jsontree.Compare(want, live) == 0 // as for a name, which nobody owns
}

// lostAllFields tells a map whose fields were all taken from us from an atomic one. Both are
// ours, with nothing below.
func (p place) lostAllFields(want, live *jsontree.Value) bool {
	for _, field := range want.Fields() {
		// The server may drop a zero from an atomic struct. That leaves the rest, in which others own nothing.
		required := !field.IsEmpty() || field.Kind != jsontree.Null && field.Kind != jsontree.List && (len(live.Fields()) == 0 || p.othersHaveParts())
		if live.Field(field.Name).Kind == jsontree.Null && required || len(p.field(field.Name).others) > 0 {
			return true
		}
	}
	return false
}

// keepsItems also checks the order, which a foreign write can change without taking anything.
func (c *child) keepsItems(p place, want, live []jsontree.Value) bool {
	owned := c.itemsOf(p.ours)
	matches := owned.match(want)
	if slices.Contains(matches, notOwned) {
		return false
	}
	positions := make([]int, len(owned.items)) // in live, from 1 on
	for i := range live {
		if found := owned.find(&live[i]); found != notOwned {
			positions[found] = i + 1
		}
	}
	last := 0
	for i, found := range matches {
		stored := jsontree.None
		if at := positions[found]; at > 0 {
			if at < last {
				return false
			}
			stored, last = &live[at-1], at
		}
		if !c.keeps(p.descend(owned.items[found].step), &want[i], stored) {
			return false
		}
	}
	return true
}
