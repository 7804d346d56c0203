package faulttest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// stagger is the time between the starts of two clean runs, so that a value which an
// operator takes from the clock differs between them.
const stagger = 1500 * time.Millisecond

// suite is all the runs of a scenario. It goes through these stages:
//
//  1. Two clean runs, without a fault, become the baseline. Each has a journal of the
//     operator's writes and events, and a snapshot of the objects after each step.
//  2. planFaults makes a list of faults from those journals.
//  3. Each fault gets a run, whose transport injects it. After each step the run waits for
//     the operator to settle, and compares its snapshot with the baseline's.
//  4. Before a failure is reported, two slower clean runs confirm the baseline.
type suite struct {
	Scenario
	server  *server
	skip    *regexp.Regexp // may be nil
	account *account       // nil if the operator has all rights

	// exclusive says that each run needs the cluster to itself. It is final after the first two.
	exclusive bool
	baseline  atomic.Pointer[baseline]
	// confirm replaces the baseline, once, by one that patient runs have made.
	confirm func() (*baseline, error)

	mu         sync.Mutex
	namespaces []string
	// reported has, for each missing right, the name of the run that reports it.
	reported map[string]string
}

func newSuite(scenario Scenario, cleanup func(func())) (s *suite, err error) {
	if err := scenario.complete(); err != nil {
		return nil, err
	}
	s = &suite{Scenario: scenario, exclusive: scenario.Parallel == 1, reported: map[string]string{}}
	if s.Skip != "" {
		if s.skip, err = regexp.Compile(s.Skip); err != nil {
			return nil, fmt.Errorf("the Scenario's Skip: %w", err)
		}
	}
	roles, err := readRBAC(s.RBACPaths)
	if err != nil {
		return nil, fmt.Errorf("reading RBACPaths: %w", err)
	}
	if s.server, err = connect(scenario, cleanup); err != nil {
		return nil, err
	}
	if len(s.RBACPaths) > 0 {
		if s.account, err = newAccount(s, roles, cleanup); err != nil {
			return nil, fmt.Errorf("installing RBACPaths: %w", err)
		}
	}
	cleanup(s.deleteNamespaces)
	return s, s.server.checkIgnored(s.Ignore)
}

// plan makes the clean runs, and returns the faults to try.
func (s *suite) plan(ctx context.Context) ([]fault, error) {
	base := &baseline{ignored: s.Ignore}
	for len(base.runs) < 2 {
		r := s.newRun(fault{}, nil)
		r.sharing = !s.exclusive
		switch r.play(ctx); {
		case errors.Is(r.failure, errNeedsCluster):
			s.exclusive = true
		case r.failure != nil:
			return nil, errors.New(r.report())
		default:
			base.runs = append(base.runs, r)
		}
	}
	if err := checkCallNames(base.runs[0].steps, base.runs[1].steps); err != nil {
		return nil, err
	}
	// Writes that changed nothing disturb no other run.
	s.exclusive = s.Parallel == 1 || slices.ContainsFunc(base.runs, (*run).reachedOutside)
	s.baseline.Store(base)
	s.confirm = sync.OnceValues(func() (*baseline, error) { return s.patientBaseline(ctx, base) })
	if base.late() || base.disagreement() != nil {
		var err error
		if base, err = s.confirm(); err != nil {
			return nil, err
		}
	}

	faults := planFaults(func(resource schema.GroupResource) string { return s.server.kind(resource).name }, base.runs[0].steps, base.runs[1].steps)
	if len(faults) == 0 {
		return nil, errors.New("the operator wrote nothing and its watches brought nothing, so there is no place for a fault: " +
			"does Setup add a controller, and do the steps create objects that it watches?")
	}
	if s.NoWritesAtRest {
		faults = slices.Insert(faults, 0, fault{what: atRest})
	}
	if s.skip != nil {
		if faults = slices.DeleteFunc(faults, func(f fault) bool { return s.skip.MatchString(f.name()) }); len(faults) == 0 {
			return nil, fmt.Errorf("the Scenario's Skip, %q, leaves out every run", s.Skip)
		}
	}
	return faults, nil
}

// patientBaseline makes two more clean runs, which wait out Patience after each step.
// They show what the quick ones can't: late work, and values that were equal by chance.
func (s *suite) patientBaseline(ctx context.Context, quick *baseline) (*baseline, error) {
	base := &baseline{ignored: s.Ignore, patient: true}
	var playing sync.WaitGroup
	for i := range 2 {
		r := s.newRun(fault{}, nil)
		r.patient = true
		base.runs = append(base.runs, r)
		playing.Go(func() {
			time.Sleep(time.Duration(i) * stagger)
			r.play(ctx)
		})
	}
	playing.Wait()
	for _, r := range base.runs {
		if r.failure != nil {
			return nil, errors.New(r.report())
		}
	}
	if err := base.disagreement(); err != nil {
		return nil, err
	}
	all := &baseline{ignored: s.Ignore, patient: true, runs: slices.Concat(base.runs, quick.runs)}
	if base.overrules = all.late() || all.disagreement() != nil; !base.overrules {
		base = all
	}
	s.baseline.Store(base)
	return base, nil
}

// each calls do for every fault, for several at a time.
func (s *suite) each(faults []fault, do func(fault)) {
	var runs errgroup.Group
	runs.SetLimit(s.Parallel)
	for _, f := range faults {
		runs.Go(func() error {
			do(f)
			return nil
		})
	}
	_ = runs.Wait()
}

// try makes one faulty run. It reports no failure before patient clean runs have
// confirmed what the run was compared with.
func (s *suite) try(ctx context.Context, f fault) verdict {
	r := s.newRun(f, s.baseline.Load())
	r.play(ctx)
	if d := r.denied.Load(); d != nil {
		if first := s.reporterOf(d, f); first != f.name() {
			return verdict{inconclusive, fmt.Sprintf("it may not %s, as %s reports", d.words(), first)}
		}
		return r.verdict()
	}
	if r.verdict().outcome != failed || r.baseline.patient {
		return r.verdict()
	}
	base, err := s.confirm()
	if err != nil {
		return verdict{failed, err.Error()}
	}
	if diverged, ok := errors.AsType[*divergence](r.failure); ok {
		r.failure = r.compare(base, diverged.snapshot)
	}
	if r.failure == nil || base.overrules {
		return s.try(ctx, f)
	}
	return r.verdict()
}

// reporterOf returns the name of the first run that has lacked a right, which may be that of f.
func (s *suite) reporterOf(d *denial, f fault) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reported[d.right] = cmp.Or(s.reported[d.right], f.name())
	return s.reported[d.right]
}

// baseline is the clean runs, with which faulty ones are compared. It is immutable.
type baseline struct {
	runs    []*run
	ignored []string
	// patient says that some of the runs have waited out Patience after each step.
	patient bool
	// overrules says that those contradict the first two clean runs, which are left out.
	overrules bool
}

// divergence is the failure of a run that has settled in another state.
type divergence struct {
	snapshot snapshot
	lines    []string
}

func (d *divergence) Error() string {
	return "it settled in another state than runs without a fault do:\n\n" + indent(d.lines)
}

// scope returns what the runs have read or written, up to a step.
func (b *baseline) scope(step int) scope {
	var scopes []scope
	for _, r := range b.runs {
		scopes = append(scopes, r.settled[step].scope)
	}
	return union(scopes...)
}

func (b *baseline) expect(step int, in scope) (state, []string) {
	var states []state
	for _, r := range b.runs {
		states = append(states, stateOf(r.settled[step].only(in), b.ignored))
	}
	return expect(states...)
}

// judge returns a *divergence unless got is a right state to settle in after a step.
func (b *baseline) judge(step int, got snapshot) error {
	want, _ := b.expect(step, got.scope)
	if lines := differences(want, stateOf(got, b.ignored)); len(lines) > 0 {
		return &divergence{got, lines}
	}
	return nil
}

// judgeLeftovers is judge for a state in which only too many objects of some kinds are wrong.
func (b *baseline) judgeLeftovers(step int, got snapshot, kinds map[schema.GroupKind]bool) error {
	want, _ := b.expect(step, got.scope)
	if lines := leftovers(want, stateOf(got, b.ignored), kinds); len(lines) > 0 {
		return &divergence{got, lines}
	}
	return nil
}

// disagreement returns an error if the runs have different numbers of objects.
func (b *baseline) disagreement() error {
	first := b.runs[0]
	for step := range first.settled {
		if _, lines := b.expect(step, b.scope(step)); len(lines) > 0 {
			return fmt.Errorf("%s, two runs without any fault have different numbers of objects:\n\n%s\n\n"+
				"Either the operator has a race, or the kind belongs in the Scenario's Ignore", first.after(step), indent(lines))
		}
	}
	return nil
}

// late reports whether the state has changed after one of the runs seemed settled.
func (b *baseline) late() bool {
	return slices.ContainsFunc(b.runs, func(r *run) bool { return r.late })
}
