package faulttest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/vane/vane/internal/control/schedule"
)

// probe is a way to make an operator reconcile when nothing has changed.
type probe struct {
	start func(*instance, context.Context) error
	// event is for the timeline. when and advice are for the report.
	event, when, advice string
}

// probes are made in this order, after each step of the run that checks NoWritesAtRest.
var probes = []*probe{{
	start: (*instance).replay,
	event: "changes nothing, and has the operator reconcile again",
	when:  "when it was given its objects again",
	advice: `A reconcile writes without looking whether it needs to. Compare with what is cached first, and allow
for what the server adds, such as defaults. Keep the time out of a status unless something else has
changed, and record an Event only for a change.`,
}, {
	start: func(op *instance, _ context.Context) error { op.kill(); return nil },
	event: "changes nothing, and restarts the operator",
	when:  "when it was restarted",
	advice: `The operator writes as it starts, or only its memory tells it what it has already written. Read
first, and decide from what the cluster holds.`,
}}

// checkRest fails if the operator, which has settled, writes although nothing changes.
func (r *run) checkRest() error {
	for _, p := range probes {
		r.timeline.add(byStep, "%s", p.event)
		r.rest.begin(p)
		ctx, cancel := context.WithTimeout(r.ctx, r.Timeout)
		err := p.start(r.operator.Load(), ctx)
		cancel()
		if err == nil {
			err = r.finishStep()
		}
		// If the state has changed too, the writes are the cause.
		if writes := r.rest.end(); len(writes) > 0 {
			return fmt.Errorf("it settled, and nothing changed. But %s, it sent these writes:\n\n%s\n\nThe usual cause:\n%s\n"+
				"    A kind that is meant to be written at rest, such as a Lease, belongs in the Scenario's Ignore",
				p.when, indent(countedLines(writes)), indent(strings.Split(p.advice, "\n")))
		}
		if err != nil {
			return fmt.Errorf("%s, %w", p.when, err)
		}
	}
	return nil
}

// replay gives the sources of each controller a create for every cached object.
func (op *instance) replay(ctx context.Context) error {
	controllers, _ := op.running()
	for _, c := range controllers {
		if err := c.Replay(ctx); err != nil {
			return fmt.Errorf("controller %q could not go over its objects: %w", c.Name, err)
		}
	}
	return nil
}

// noteSent notes a write of the operator's, whatever will come of it.
func (r *run) noteSent(call apiCall) {
	if !slices.Contains(r.Ignore, r.server.kind(call.resource).name) {
		r.rest.wrote(r.describe(call))
	}
}

// restLog is what the operator has done during the probes. It is safe for concurrent use.
type restLog struct {
	mu      sync.Mutex
	current *probe         // nil between probes
	writes  map[string]int // of the current probe, by their description
	// controllers has, by name, those that have reconciled in a step.
	controllers map[string]*probedController
}

type probedController struct {
	keys    map[schedule.Name]bool // that it has reconciled in a step
	reached map[*probe]bool        // the probes that have made it reconcile one of those again
}

func (l *restLog) begin(p *probe) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current, l.writes = p, map[string]int{}
}

func (l *restLog) end() (writes map[string]int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current = nil
	return l.writes
}

func (l *restLog) wrote(description string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil {
		l.writes[description]++
	}
}

// reconciled notes a reconcile in or after a step.
func (l *restLog) reconciled(controller string, key schedule.Name) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.controllers[controller]
	switch {
	case l.current == nil && c == nil:
		l.controllers[controller] = &probedController{keys: map[schedule.Name]bool{key: true}, reached: map[*probe]bool{}}
	case l.current == nil:
		c.keys[key] = true
	case c != nil && c.keys[key]:
		c.reached[l.current] = true
	}
}

// covered returns an error unless each probe has reached each controller, after some step. Only
// the keys of the steps count, since a controller may also reconcile what was in the cluster before.
func (l *restLog) covered() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.controllers) == 0 {
		return errors.New("NoWritesAtRest has checked nothing: no step led to a reconcile")
	}
	for _, name := range slices.Sorted(maps.Keys(l.controllers)) {
		for _, p := range probes {
			if !l.controllers[name].reached[p] {
				return fmt.Errorf("NoWritesAtRest has not checked controller %q: none of the keys that the steps woke ran %s.\n"+
					"Some step must leave an object whose create passes the controller's predicates, and wakes such a key", name, p.when)
			}
		}
	}
	return nil
}

// countedLines lists the first of the writes, with how often each was sent.
func countedLines(writes map[string]int) (lines []string) {
	for i, words := range slices.Sorted(maps.Keys(writes)) {
		switch n := writes[words]; {
		case i == excerpt:
			return append(lines, fmt.Sprintf("and %d others", len(writes)-i))
		case n == 1:
			lines = append(lines, words+" (once)")
		default:
			lines = append(lines, fmt.Sprintf("%s (%d times)", words, n))
		}
	}
	return lines
}
