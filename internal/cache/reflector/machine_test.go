package reflector

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestTransitions(t *testing.T) {
	var (
		broken    = errors.New("connection reset")
		expired   = apierrors.NewResourceExpired("too old")
		forbidden = apierrors.NewForbidden(schema.GroupResource{}, "", broken)
		missing   = apierrors.NewNotFound(schema.GroupResource{}, "")
		throttled = apierrors.NewTooManyRequests("busy", 1)
		tooLarge  = apierrors.NewTimeoutError("too large", 1)
	)
	tooLarge.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge}}

	for name, c := range map[string]struct {
		from    state
		outcome outcome
		to      state
		report  bool
	}{
		"a watch that timed out resumes":         {watching, outcome{}, watching, false},
		"a broken watch resumes":                 {watching, outcome{err: broken}, watching, true},
		"so does one that ended early":           {streaming, outcome{listed: true, err: io.EOF}, watching, false},
		"a throttled watch only waits":           {watching, outcome{err: throttled}, watching, true},
		"a forbidden watch keeps asking":         {watching, outcome{err: forbidden}, watching, true},
		"an expired version relists":             {watching, outcome{err: expired}, streaming, false},
		"a version from the future relists":      {watching, outcome{err: tooLarge}, streaming, false},
		"a kind that is gone relists":            {watching, outcome{err: missing}, streaming, true},
		"a lost history relists":                 {watching, outcome{history: lost, err: context.Canceled}, streaming, false},
		"a watch without a version relists":      {watching, outcome{noVersion: true}, streaming, false},
		"and still reports its failure":          {watching, outcome{noVersion: true, err: broken}, streaming, true},
		"pages that break too are reported":      {paging, outcome{err: broken}, paging, true},
		"a rejected stream falls back":           {streaming, outcome{err: apierrors.NewBadRequest("no")}, paging, false},
		"an endless stream falls back":           {streaming, outcome{err: errUnfinished}, paging, false},
		"a broken stream tries pages":            {streaming, outcome{err: broken}, paging, false},
		"a forbidden stream doesn't try pages":   {streaming, outcome{err: forbidden}, streaming, true},
		"an expired continue token starts again": {paging, outcome{err: expired}, unpaged, false},
		"a whole list that breaks stays whole":   {unpaged, outcome{err: broken}, unpaged, true},
	} {
		m := machine{state: c.from, canStream: true}
		if report, _ := m.step(c.outcome, 0); m.state != c.to || report != c.report {
			t.Errorf("%s: state %d, report %v; want %d, %v", name, m.state, report, c.to, c.report)
		}
	}
}

func TestTheHistoryIsCheckedFromABreakUntilTheServerAnswers(t *testing.T) {
	broken := errors.New("connection reset")
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "", broken)
	m := newMachine(true)
	for i, step := range []struct {
		outcome outcome
		want    history
	}{
		{outcome{listed: true}, intact},
		{outcome{err: apierrors.NewTooManyRequests("busy", 1)}, intact},
		{outcome{err: broken}, unchecked},
		{outcome{err: forbidden, history: unchecked}, unchecked},
		{outcome{history: unchecked}, unchecked},
		{outcome{history: intact}, intact},
		{outcome{restarted: true}, unchecked},
		{outcome{history: intact}, intact},
		{outcome{err: forbidden}, unchecked},
		{outcome{err: context.Canceled, history: lost}, lost},
		{outcome{err: broken}, lost},
		{outcome{listed: true, err: io.EOF}, unchecked},
	} {
		if m.step(step.outcome, 0); m.history != step.want {
			t.Fatalf("after step %d the history is %d, want %d", i, m.history, step.want)
		}
	}
}

func TestBackOffGrowsWithJitterUntilAWatchWorks(t *testing.T) {
	m := machine{state: paging}
	failure := outcome{err: errors.New("refused")}
	for want := retryDelay.First; m.failures < 100; want = min(2*want, retryDelay.Limit) {
		other := m
		_, shortest := other.step(failure, 0.999)
		if _, longest := m.step(failure, 0); longest != want || shortest < want/2 || shortest > want*51/100 {
			t.Fatalf("after %d failures the delay is %s to %s, want half of %s to all of it", m.failures, shortest, longest, want)
		}
	}
	if _, delay := m.step(outcome{listed: true, advanced: true, err: failure.err}, 0); delay != retryDelay.First {
		t.Errorf("after a watch that worked the delay is %s", delay)
	}
	if _, delay := m.step(outcome{err: apierrors.NewTooManyRequests("busy", 7)}, 0.9); delay < 7*time.Second {
		t.Errorf("with Retry-After: 7 the delay is %s", delay)
	}
}

func TestAWatchThatKeepsEndingAtOnceIsReported(t *testing.T) {
	m, report := machine{}, false
	for range 3 {
		m.state = watching
		report, _ = m.step(outcome{err: io.EOF}, 0)
	}
	if !report {
		t.Error("it stays silent")
	}
}

func TestOnlyAWatchThatTheServerKeepsFailingIsGivenUp(t *testing.T) {
	for name, c := range map[string]struct {
		outcome outcome
		relists bool
	}{
		"ended at once":  {outcome{opened: true, err: io.EOF}, true},
		"ended later":    {outcome{opened: true, err: io.EOF, lasted: instant}, false},
		"cut":            {outcome{opened: true, err: io.ErrUnexpectedEOF}, false},
		"never answered": {outcome{err: io.EOF}, false},
		"unavailable":    {outcome{err: apierrors.NewServiceUnavailable("down")}, false},
		"an error event": {outcome{opened: true, err: apierrors.NewServiceUnavailable("down")}, true},
		"after working":  {outcome{opened: true, err: apierrors.NewServiceUnavailable("down"), lasted: steady}, false},
		"throttled":      {outcome{opened: true, err: apierrors.NewTooManyRequests("busy", 1)}, false},
	} {
		var m machine
		for range maxServerErrors {
			m.state = watching
			m.step(c.outcome, 0)
		}
		if relists := m.state == paging; relists != c.relists {
			t.Errorf("%s: relists %t", name, relists)
		}
	}
}

func TestAThrottledListIsReportedOnlyIfThatGoesOn(t *testing.T) {
	m := newMachine(true)
	for i, want := range []bool{false, false, true} {
		if report, _ := m.step(outcome{err: apierrors.NewTooManyRequests("storage is (re)initializing", 1)}, 0); report != want {
			t.Errorf("attempt %d: reported %t", i+1, report)
		}
	}
}

func TestAnAbsentOptionalEndpointIsAskedForWithoutBackOff(t *testing.T) {
	m := machine{state: watching, failures: 20}
	for range 100 {
		if _, delay := m.step(outcome{err: apierrors.NewNotFound(schema.GroupResource{}, ""), optional: true}, 0); delay != absentDelay {
			t.Fatalf("it waits %s", delay)
		}
	}
	if _, delay := m.step(outcome{err: errors.New("still starting"), optional: true}, 0); delay != retryDelay.First {
		t.Errorf("after an error on its return, it waits %s", delay)
	}
}

// A restarted server has no history, so its first answer to a watch is 410.
func TestTheRelistAfterAnOutageIsPromptAndQuiet(t *testing.T) {
	refused, expired := errors.New("refused"), apierrors.NewResourceExpired("too old")
	m := newMachine(true)
	m.step(outcome{listed: true, advanced: true, err: refused}, 0)
	for range 10 {
		m.step(outcome{err: refused}, 0)
	}
	if report, delay := m.step(outcome{err: expired}, 0); report || delay != retryDelay.First || m.state != streaming {
		t.Errorf("state %d, report %v, delay %s", m.state, report, delay)
	}
}

func TestRelistsThatLeadToNoWorkingWatchBackOff(t *testing.T) {
	broken, expired := errors.New("connection reset"), apierrors.NewResourceExpired("too old")
	for name, cycle := range map[string][]outcome{
		"410 at once":       {{listed: true, err: expired}},
		"410 after a break": {{listed: true, err: broken}, {err: expired}},
	} {
		m := newMachine(true)
		m.step(outcome{listed: true, advanced: true, err: expired}, 0)
		var report bool
		var delay time.Duration
		for range 10 {
			for _, o := range cycle {
				report, delay = m.step(o, 0)
			}
		}
		if !report || delay != retryDelay.Limit {
			t.Errorf("%s: report %v, delay %s", name, report, delay)
		}
	}
}
