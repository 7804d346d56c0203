package faulttest

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// planFaults returns each fault at each point that one of the clean runs has passed.
func planFaults(kindOf func(schema.GroupResource) string, runs ...[]*stepLog) (faults []fault) {
	for _, steps := range runs {
		for i, step := range steps {
			for _, w := range step.writes {
				for _, what := range []faultType{crash, lost, conflict, throttled, internal} {
					// No server answers a write with a conflict unless it names a version.
					if what != conflict || w.conditional {
						faults = append(faults, fault{what: what, point: w.point, target: agreedTarget(w, runs)})
					}
				}
			}
			if i > 0 {
				faults = append(faults, watchFaults(steps, i)...)
			}
		}
	}

	seen := map[fault]bool{}
	faults = slices.DeleteFunc(faults, func(f fault) bool {
		again := seen[f]
		seen[f] = true
		return again
	})
	slices.SortStableFunc(faults, func(a, b fault) int { return cmp.Compare(a.step, b.step) })
	for i, f := range faults {
		faults[i].kind = kindOf(f.resource)
		if slices.ContainsFunc(faults, func(g fault) bool { return g.resource != f.resource && kindOf(g.resource) == kindOf(f.resource) }) {
			faults[i].kind += "." + cmp.Or(f.resource.Group, "core")
		}
	}
	return faults
}

// agreedTarget returns the name that w has in every run, or "" if it may be random.
func agreedTarget(w loggedWrite, runs [][]*stepLog) string {
	for _, steps := range runs {
		if !slices.ContainsFunc(steps[w.step].writes, func(other loggedWrite) bool { return other.point == w.point && other.target == w.target }) {
			return ""
		}
	}
	return w.target
}

// watchFaults returns those that begin with the step first.
func watchFaults(steps []*stepLog, first int) (faults []fault) {
	byName := func(a, b schema.GroupResource) int { return cmp.Compare(a.String(), b.String()) }
	for _, resource := range slices.SortedFunc(maps.Keys(steps[first].events), byName) {
		add := func(what faultType, last int) {
			if last < len(steps) && canSpan(steps[first:last+1]) {
				faults = append(faults, fault{what: what, point: point{action: action{step: first, resource: resource}}, last: last})
			}
		}
		add(lag, first)
		add(lag, first+1)
		add(gap, first)
		// A state is swallowed if the gap lasts until the kind changes again.
		later := steps[first+1:]
		if next := slices.IndexFunc(later, func(s *stepLog) bool { return s.events[resource] }); next >= 0 {
			add(gap, first+1+next)
		}
	}
	return faults
}

// canSpan reports whether steps should end in the same state if the operator has not
// acted between them. That is not so if a later one uses the operator's work, or deletes
// what it had yet to act on: what it rightly keeps after that would be stale or missing.
func canSpan(steps []*stepLog) bool {
	created := maps.Clone(steps[0].created)
	for _, step := range steps[1:] {
		if step.dependent || step.deletesPrimary {
			return false
		}
		for r := range step.deleted {
			if created[r] {
				return false
			}
		}
		maps.Copy(created, step.created)
	}
	return true
}
