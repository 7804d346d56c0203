package faulttest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// maxMismatches is how many fields of one object a report shows.
const maxMismatches = 8

// group stands for the objects that have one name once it is normalized, as those from one
// generateName do. With no name, it has the objects of a kind whose names differ between clean runs.
type group struct{ apiGroup, kind, name string }

func (g group) String() string {
	if g.name == "" {
		return g.kind + " with a random name"
	}
	return g.kind + " " + g.name
}

// state is a snapshot, ready for comparison.
type state map[group][]member

type member struct {
	name string // the real one
	*fieldValue
}

func stateOf(s snapshot, ignored []string) state {
	n, all := newNormalizer(s, ignored), state{}
	for _, o := range s.objects {
		if value := n.object(o); value != nil {
			name := quoteName(o.ref(), s.namespace)
			g := group{o.resource.Group, o.GetKind(), n.text(name)}
			all[g] = append(all[g], member{name, value})
		}
	}
	return all
}

func (s state) String() string {
	var b strings.Builder
	for _, g := range groupsOf(s) {
		fmt.Fprintln(&b, g, &fieldValue{form: multiset, items: valuesOf(s[g])})
	}
	return b.String()
}

func groupsOf(states ...state) (groups []group) {
	for _, s := range states {
		groups = slices.AppendSeq(groups, maps.Keys(s))
	}
	slices.SortFunc(groups, func(a, b group) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.apiGroup, b.apiGroup), cmp.Compare(a.name, b.name))
	})
	return slices.Compact(groups)
}

func valuesOf(members []member) (all []*fieldValue) {
	for _, m := range members {
		all = append(all, m.fieldValue)
	}
	return all
}

// withoutNames returns a state in which the objects of the selected groups are in the nameless
// group of their kind.
func (s state) withoutNames(randomName func(group) bool) state {
	result := state{}
	for g, members := range s {
		if randomName(g) {
			g.name = ""
		}
		result[g] = append(result[g], members...)
	}
	return result
}

// expect returns what the states of clean runs have in common, and in which numbers of
// objects they disagree.
func expect(clean ...state) (common state, disagreements []string) {
	randomName := func(g group) bool {
		return slices.ContainsFunc(clean, func(s state) bool { return len(s[g]) == 0 })
	}
	common = clean[0].withoutNames(randomName)
	for _, other := range clean[1:] {
		other = other.withoutNames(randomName)
		for _, g := range groupsOf(common, other) {
			if len(common[g]) != len(other[g]) {
				disagreements = append(disagreements, fmt.Sprintf("%s: one run has %s, and another has %s", g.kind, countAndNames(common[g]), countAndNames(other[g])))
				continue
			}
			for i, partner := range pair(valuesOf(common[g]), valuesOf(other[g])) {
				common[g][i].fieldValue = merge(common[g][i].fieldValue, other[g][partner].fieldValue)
			}
		}
	}
	return common, disagreements
}

// groupedLike returns s without the names that are random in want.
func (s state) groupedLike(want state) state {
	return s.withoutNames(func(g group) bool { return len(want[g]) == 0 && len(want[group{g.apiGroup, g.kind, ""}]) > 0 })
}

// leftovers returns the differences in which got has too many objects of one of the kinds.
func leftovers(want, got state, kinds map[schema.GroupKind]bool) []string {
	wanted, surplus := state{}, state{}
	for g, members := range got.groupedLike(want) {
		if kinds[schema.GroupKind{Group: g.apiGroup, Kind: g.kind}] && len(members) > len(want[g]) {
			wanted[g], surplus[g] = want[g], members
		}
	}
	return differences(wanted, surplus)
}

// differences says in words how got departs from want.
func differences(want, got state) (lines []string) {
	got = got.groupedLike(want)
	for _, g := range groupsOf(want, got) {
		wants, gots := want[g], got[g]
		switch {
		case len(wants) == 0 && len(gots) == 1:
			lines = append(lines, fmt.Sprintf("%s %s exists, and should not", g.kind, gots[0].name))
		case len(wants) == 1 && len(gots) == 0:
			lines = append(lines, fmt.Sprintf("%s is missing", g))
		case len(wants) != len(gots):
			holder := "the cluster"
			if g.apiGroup == outsideEntries.Group {
				holder = "the state"
			}
			lines = append(lines, fmt.Sprintf("%s: %s has %s, and should have %d", g, holder, countAndNames(gots), len(wants)))
		default:
			for i, partner := range pair(valuesOf(wants), valuesOf(gots)) {
				lines = append(lines, describeFields(g.kind+" "+gots[partner].name, mismatches("", wants[i].fieldValue, gots[partner].fieldValue))...)
			}
		}
	}
	return lines
}

func describeFields(object string, found []mismatch) (lines []string) {
	for i, m := range found {
		if i == maxMismatches {
			return append(lines, fmt.Sprintf("%s: %d more fields differ", object, len(found)-i))
		}
		lines = append(lines, fmt.Sprintf("%s: %s", object, m))
	}
	return lines
}

// countAndNames returns a text such as `2 ("a", "b")`.
func countAndNames(members []member) string {
	if len(members) == 0 {
		return "none"
	}
	var names []string
	for _, m := range members {
		names = append(names, m.name)
	}
	slices.Sort(names)
	return fmt.Sprintf("%d (%s)", len(names), clip(strings.Join(names, ", "), 160))
}
