package faulttest

import (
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

// stagger parts the starts of two clean runs, so that a clock reads differently in them.
const stagger = 1500 * time.Millisecond

// suite is all the runs of a scenario.
type suite struct {
	Scenario
	server *server
	skip   *regexp.Regexp // may be nil

	// alone says that each run needs the cluster to itself. It is final after the first two.
	alone     bool
	reference atomic.Pointer[reference]
	// confirm replaces the reference, once, by one that patient runs have made.
	confirm func() (*reference, error)

	mu         sync.Mutex
	namespaces []string
}

func newSuite(scenario Scenario, cleanup func(func())) (s *suite, err error) {
	if err := scenario.complete(); err != nil {
		return nil, err
	}
	s = &suite{Scenario: scenario, alone: scenario.Parallel == 1}
	if s.Skip != "" {
		if s.skip, err = regexp.Compile(s.Skip); err != nil {
			return nil, fmt.Errorf("the Scenario's Skip: %w", err)
		}
	}
	if s.server, err = connect(scenario, cleanup); err != nil {
		return nil, err
	}
	cleanup(s.deleteNamespaces)
	return s, s.server.checkIgnored(s.Ignore)
}

// plan makes the clean runs, and returns the faults that they give occasion for.
func (s *suite) plan(ctx context.Context) ([]fault, error) {
	ref := &reference{ignored: s.Ignore}
	for len(ref.runs) < 2 {
		t := s.newTrial(fault{}, nil)
		t.probing = !s.alone
		switch t.play(ctx); {
		case errors.Is(t.failure, errNotAlone):
			s.alone = true
		case t.failure != nil:
			return nil, errors.New(t.report())
		default:
			ref.runs = append(ref.runs, t)
		}
	}
	// Writes that changed nothing disturb no other run.
	s.alone = s.Parallel == 1 || slices.ContainsFunc(ref.runs, (*trial).reachedOutside)
	s.reference.Store(ref)
	s.confirm = sync.OnceValues(func() (*reference, error) { return s.patientReference(ctx, ref) })
	if ref.late() || ref.disagreement() != nil {
		var err error
		if ref, err = s.confirm(); err != nil {
			return nil, err
		}
	}

	faults := planFaults(func(r schema.GroupResource) string { return s.server.kind(r).name }, ref.runs[0].steps, ref.runs[1].steps)
	if len(faults) == 0 {
		return nil, errors.New("the operator wrote nothing and its watches brought nothing, so there is no place for a fault: " +
			"does Setup add a controller, and do the steps create objects that it watches?")
	}
	if s.skip != nil {
		if faults = slices.DeleteFunc(faults, func(f fault) bool { return s.skip.MatchString(f.name()) }); len(faults) == 0 {
			return nil, fmt.Errorf("the Scenario's Skip, %q, leaves out every run", s.Skip)
		}
	}
	return faults, nil
}

// patientReference makes two more clean runs, which wait out Patience after each step.
// They show what the quick ones can't: late work, and values that were equal by chance.
func (s *suite) patientReference(ctx context.Context, quick *reference) (*reference, error) {
	ref := &reference{ignored: s.Ignore, patient: true}
	var playing sync.WaitGroup
	for i := range 2 {
		t := s.newTrial(fault{}, nil)
		t.patient = true
		ref.runs = append(ref.runs, t)
		playing.Go(func() {
			time.Sleep(time.Duration(i) * stagger)
			t.play(ctx)
		})
	}
	playing.Wait()
	for _, t := range ref.runs {
		if t.failure != nil {
			return nil, errors.New(t.report())
		}
	}
	if err := ref.disagreement(); err != nil {
		return nil, err
	}
	all := &reference{ignored: s.Ignore, patient: true, runs: slices.Concat(ref.runs, quick.runs)}
	if ref.corrects = all.late() || all.disagreement() != nil; !ref.corrects {
		ref = all
	}
	s.reference.Store(ref)
	return ref, nil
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
	t := s.newTrial(f, s.reference.Load())
	t.play(ctx)
	if t.verdict().outcome != failed || t.reference.patient {
		return t.verdict()
	}
	ref, err := s.confirm()
	if err != nil {
		return verdict{failed, err.Error()}
	}
	if diverged, ok := errors.AsType[*divergence](t.failure); ok {
		t.failure = ref.judge(t.step, diverged.snapshot)
	}
	if t.failure == nil || ref.corrects {
		return s.try(ctx, f)
	}
	return t.verdict()
}
