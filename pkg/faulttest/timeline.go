package faulttest

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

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
