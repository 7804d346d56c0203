package faulttest

import (
	"errors"
	"fmt"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"
)

type outcome int

const (
	passed outcome = iota
	failed
	inconclusive // the fault found no place, or the scenario could not be played with it
)

type verdict struct {
	outcome outcome
	report  string
}

// asChange turns the words of a difference into those of a change.
var asChange = strings.NewReplacer("and should be", "and was", "and should have", "and had", "and should not", "and did not")

func (r *run) verdict() verdict {
	if e, ok := errors.AsType[inconclusiveError](r.failure); ok {
		return verdict{inconclusive, e.Error()}
	}
	switch {
	case r.failure != nil:
		return verdict{failed, r.report()}
	case r.fault.what == atRest:
	case !r.injected() && r.fault.ofWatch():
		return verdict{inconclusive, "the watch had no event to hold this time"}
	case !r.injected() && r.fault.call != "":
		return verdict{inconclusive, "the operator did without that call this time"}
	case !r.injected():
		return verdict{inconclusive, "the operator did without that write this time"}
	}
	return verdict{outcome: passed}
}

// report explains the run's failure.
func (r *run) report() string {
	var parts []string
	switch {
	case r.injected():
		parts = append(parts, fmt.Sprintf("What happened, %s:\n    %s", r.during(), r.fault.describe(r.injectedAt)))
	case r.fault.what == atRest:
		parts = append(parts, "This run checks NoWritesAtRest: after each step the operator is given its objects again, and then restarted.")
	case r.baseline == nil:
		parts = append(parts, "The scenario fails without any fault.")
	default:
		parts = append(parts, "This run failed before its fault, so the operator or the scenario can fail without any.")
	}
	parts = append(parts, fmt.Sprintf("%s, %v", r.after(r.step), r.failure), "Timeline:\n"+indent(r.timeline.lines()))
	if r.injected() && r.denied.Load() == nil {
		var writes []string
		for _, step := range r.baseline.runs[0].steps[r.fault.step : r.step+1] {
			for _, w := range step.writes {
				if !w.unchanged || w.point == r.fault.point {
					writes = append(writes, w.words)
				}
			}
		}
		if len(writes) > excerpt {
			writes = append(writes[:excerpt], "…")
		}
		if len(writes) == 0 {
			writes = []string{"nothing"}
		}
		parts = append(parts, "Without the fault, the operator wrote from that step on:\n"+indent(writes),
			"The usual cause:\n"+indent(strings.Split(r.fault.advice(), "\n")))
	}
	return strings.Join(parts, "\n\n") + "\n"
}

// title names a step, as in `step 2 (delete the site)`.
func (s *suite) title(step int) string {
	switch {
	case step == 0:
		return "the operator's start"
	case s.Steps[step-1].Name == "":
		return fmt.Sprintf("step %d", step)
	}
	return fmt.Sprintf("step %d (%s)", step, s.Steps[step-1].Name)
}

func (s *suite) after(step int) string { return "After " + s.title(step) }

func (r *run) during() string {
	if r.fault.last > r.fault.step {
		return "from " + r.title(r.fault.step) + " to " + r.title(r.fault.last)
	}
	return "in " + r.title(r.fault.step)
}

func indent(lines []string) string { return "    " + strings.Join(lines, "\n    ") }

// repeatLine returns the command that runs only the test of that name.
func repeatLine(test string) string {
	levels := strings.Split(test, "/")
	for i, level := range levels {
		levels[i] = "^" + strings.ReplaceAll(regexp.QuoteMeta(level), "'", `\x27`) + "$"
	}
	command := "go test -run '" + strings.Join(levels, "/") + "'"
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasSuffix(info.Path, ".test") && info.Path != "command-line-arguments.test" {
		command += " " + strings.TrimSuffix(info.Path, ".test")
	}
	return "To repeat it:\n    " + command
}

// Who can appear on a timeline.
const (
	byStep     = "test"
	byOperator = "operator"
	byFault    = "FAULT"
)

// A long timeline is shown with this many entries around the fault, and at its end.
const excerpt = 20

// timeline is what has happened in a run. It is safe for concurrent use.
type timeline struct {
	began time.Time

	mu      sync.Mutex
	entries []entry
	closed  bool
}

type entry struct {
	at        time.Duration
	who, what string // a heading has no who
	repeats   int
}

func (tl *timeline) add(who, format string, args ...any) {
	e := entry{at: time.Since(tl.began), who: who, what: clip(strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "; "), 300)}
	tl.mu.Lock()
	defer tl.mu.Unlock()
	switch last := len(tl.entries) - 1; {
	case tl.closed:
	case last >= 0 && tl.entries[last].who == who && tl.entries[last].what == e.what:
		tl.entries[last].repeats++
	default:
		tl.entries = append(tl.entries, e)
	}
}

// close keeps the operator's shutdown off the timeline.
func (tl *timeline) close() {
	tl.mu.Lock()
	defer tl.mu.Unlock()
	tl.closed = true
}

func (tl *timeline) lines() (lines []string) {
	tl.mu.Lock()
	defer tl.mu.Unlock()
	fault := max(0, slices.IndexFunc(tl.entries, func(e entry) bool { return e.who == byFault }))
	skipping := false
	for i, e := range tl.entries {
		shown := e.who == "" || e.who == byFault || i >= fault-excerpt && i <= fault+excerpt || i >= len(tl.entries)-excerpt
		if shown {
			lines = append(lines, e.String())
		} else if !skipping {
			lines = append(lines, "          …")
		}
		skipping = !shown
	}
	return lines
}

func (e entry) String() string {
	line := fmt.Sprintf("%6.2fs   %-8s  %s", e.at.Seconds(), e.who, e.what)
	if e.who == "" {
		line = fmt.Sprintf("%6.2fs %s", e.at.Seconds(), e.what)
	}
	if e.repeats > 0 {
		line += fmt.Sprintf(" (%d times)", e.repeats+1)
	}
	return line
}
