package faulttest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

type faultType string

const (
	crash     faultType = "crash_after"
	lost      faultType = "lost_response_to"
	conflict  faultType = "conflict_on"
	throttled faultType = "429_on"
	internal  faultType = "500_on"
	failure   faultType = "failure_of"
	lag       faultType = "lag_in"
	gap       faultType = "gap_in"
	// atRest has no point. Its run makes the probes after every step.
	atRest faultType = "at_rest"
)

// action identifies the same sort of write in different runs. Names are no part of it,
// since they may be random.
type action struct {
	step        int // 0 is the operator's start
	verb        verb
	resource    schema.GroupResource
	subresource string

	// A call of the Outside has its name in place of a resource.
	call string
	// unchanged says that the call leaves the state as it was.
	unchanged bool
}

// point is the nth write of an action that changes something, or its nth call, counted from 1.
type point struct {
	action
	nth int
}

// fault is the one thing that goes wrong in a run. That of a watch has only the step and
// resource of its point, and lasts until the operator has settled after the step last.
// After a crash that has a last step, the operator is down until that has been played.
type fault struct {
	what faultType
	point
	// target is the name that the write has in all clean runs, if there is one. It tells that
	// write from others of its action which will turn out to change nothing.
	target string
	last   int
	kind   string // names the resource, with its group if the plan has another of that kind
}

func (f fault) ofWatch() bool { return f.what == lag || f.what == gap }

func (f fault) staysDown() bool { return f.what == crash && f.last > f.step }

// name is that of the subtest, such as "step1_crash_after_create_ConfigMap".
func (f fault) name() string {
	if f.what == atRest {
		return string(atRest)
	}
	when := fmt.Sprintf("step%d", f.step)
	if f.step == 0 {
		when = "start"
	}
	if f.last > f.step {
		when = fmt.Sprintf("step%d-%d", f.step, f.last)
	}
	if f.ofWatch() {
		return fmt.Sprintf("%s_%s_%s_watch", when, f.what, f.kind)
	}
	words := []string{when, string(f.what), string(f.verb), cmp.Or(f.call, f.kind)}
	if f.subresource != "" {
		words = append(words, f.subresource)
	}
	if f.nth > 1 {
		words = append(words, fmt.Sprint(f.nth))
	}
	return strings.NewReplacer(" ", "_", "/", "_").Replace(strings.Join(words, "_"))
}

// describe says what happened. write describes the write or call that the fault hit.
func (f fault) describe(write string) string {
	if f.call == "" {
		write = "write (" + write + ")"
	}
	switch f.what {
	case crash:
		if f.staysDown() {
			return fmt.Sprintf("The operator crashed right after its %s, and was down until the last of those steps had been played.", write)
		}
		return fmt.Sprintf("The operator crashed right after its %s, and was restarted.", write)
	case lost:
		return fmt.Sprintf("The operator's %s succeeded, but the response was lost, so the operator got an error.", write)
	case failure:
		return fmt.Sprintf("The operator's %s failed once, and changed nothing.", write)
	case conflict:
		return fmt.Sprintf("Someone else edited the object just before the operator's %s, which got a conflict.", write)
	case throttled:
		return fmt.Sprintf("The server refused the operator's %s once, with 429 Too Many Requests.", write)
	case internal:
		return fmt.Sprintf("The server refused the operator's %s once, with 500 Internal Server Error.", write)
	case lag:
		return fmt.Sprintf("The operator's watch of %s lagged: its cache got those changes late, after those of other kinds.", f.kind)
	case gap:
		return fmt.Sprintf("The operator's watch of %s had a gap: its cache missed the states in between, and got only the last.", f.kind)
	}
	return ""
}

// advice names the usual cause of a failure under this fault.
func (f fault) advice() string {
	switch {
	case f.staysDown():
		return `An object can be deleted while the operator is down. Add the finalizer before you create anything
outside, and let the clean-up find that by a name or tag of the object's: its ID may never have been recorded.`
	case f.what == failure:
		return `Any call can fail once, and an error doesn't mean "not found". Return it, so that the key is retried,
and remove a finalizer only after the clean-up has succeeded.`
	case f.call != "":
		return `A call can take effect without the operator learning or recording it, so it will be made again. Before
you create, look for the result by a name or tag of the object's, and take "already exists" from a
create and "not found" from a delete for success. Remove a finalizer last.`
	}
	switch f.what {
	case crash:
		return `A reconcile can stop after any write, and memory is lost. The next one must find what is left to do
from the cluster alone: check for each child, give children fixed names or look them up by label,
and remove a finalizer last.`
	case lost:
		return `A write that returns an error may have happened. Doing it again must be harmless, and what follows
it must not be lost: look for the result before you create, and remove a finalizer last.`
	case lag:
		return `Caches lag, each kind on its own, so one may not show an object yet that another refers to. Before
you do something that can't be undone, confirm it with mgr.GetAPIReader(). Otherwise make sure that
the late event wakes the key.`
	case gap:
		return `An operator may never see a state that came and went. Decide from the current state, not from
events. If something must happen once for each request, let the request leave a mark, such as a
counter or a finalizer.`
	default:
		return `Any write can fail once. Return the error, so that the key is retried, and let the retry finish
whatever the earlier writes of that reconcile began.`
	}
}

// planFaults returns each fault at each point that one of the clean runs has passed.
func planFaults(kindOf func(schema.GroupResource) string, runs ...[]*stepLog) (faults []fault) {
	for _, steps := range runs {
		for i, step := range steps {
			for _, w := range step.writes {
				if w.call != "" {
					faults = append(faults, callFaults(w, steps, runs)...)
					continue
				}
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
		if f.call != "" {
			continue
		}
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
		// The operator misses a state only if the gap lasts until the kind changes again.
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
