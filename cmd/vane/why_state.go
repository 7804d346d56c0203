package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vane/vane/internal/observe/inspector/api"
)

// The first lines of a timeline: the object's state now, and why it has not run.

func noteText(n api.Note) string {
	if n.Controller == "" {
		return n.Message
	}
	return n.Controller + ": " + n.Message
}

// state promises no run at the next event if there are notes, such as of a failing watch.
func (w *timelineWriter) state(key api.Key, hasNotes bool) {
	say := func(format string, args ...any) { w.line("  %s: %s", key.Controller, fmt.Sprintf(format, args...)) }
	next := cmp.Or(key.Next, &api.NextRun{})
	running := slices.Contains(key.States, api.Running)
	for _, state := range key.States {
		switch state {
		case api.Looping:
			say("hot loop%s", w.loop(key.Loop))
		case api.Failing:
			say("failing, %d in a row: %s", key.Failures, key.Error)
		case api.Running:
			say("running for %s", secondsText(key.Running))
		case api.BackingOff:
			say("backing off%s", w.nextRun(next))
		case api.Scheduled:
			if next.Slowed {
				say("slowed down%s", w.nextRun(next))
			} else {
				say("waiting for a timer%s", w.nextRun(next))
			}
		case api.Queued:
			say("%s", w.queued(next, running))
		}
	}
	switch {
	case key.Next != nil || running:
	case key.Terminal:
		say("the error is terminal, so there is no retry; only an event runs it again")
	case len(key.States) > 0 || key.Absent != "":
	case hasNotes:
		say("nothing is queued")
	default:
		say("nothing is queued; it runs at its next event")
	}
	if next.CustomQueue {
		say("the program's own queue (NewQueue) has the key; Vane can't see its order or its delays")
	}
	if slices.Contains(key.States, api.Queued) || next.Slowed {
		for _, c := range next.Causes {
			w.cause("  for", c)
		}
	}
}

func (w *timelineWriter) nextRun(next *api.NextRun) string {
	if next.Due.IsZero() {
		return ""
	}
	return fmt.Sprintf("; runs next in %s, at %s", secondsText(max(0, next.Due.Sub(w.now).Seconds())), w.clock(next.Due, time.TimeOnly))
}

func (w *timelineWriter) queued(next *api.NextRun, running bool) string {
	text := fmt.Sprintf("since %s (%s)", w.clock(next.Due, time.TimeOnly), secondsText(max(0, w.now.Sub(next.Due).Seconds())))
	if running {
		return "queued again " + text + ", for when this run ends"
	}
	text = "queued " + text
	if next.Priority != 0 {
		text += fmt.Sprintf(" at priority %d", next.Priority)
	}
	p := next.Position
	if p == nil {
		return text
	}
	switch {
	case p.Ahead > 0 && p.Higher > 0:
		text += fmt.Sprintf(", behind about %s and %d of a higher priority", plural(p.Ahead, "key"), p.Higher)
	case p.Higher > 0:
		text += fmt.Sprintf(", behind %s of a higher priority", plural(p.Higher, "key"))
	case p.Ahead > 0:
		text += ", behind about " + plural(p.Ahead, "key")
	default:
		text += ", first in line"
	}
	if p.OtherNamespaces > 0 {
		text += ", taking turns with " + plural(p.OtherNamespaces, "other namespace")
	}
	if p.ClusterWorkers != nil {
		return text + fmt.Sprintf("; its cluster is slow or not ready, and may have %d of %s", *p.ClusterWorkers, plural(p.Workers, "worker"))
	}
	return text + "; the controller has " + plural(p.Workers, "worker")
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func (w *timelineWriter) loop(l *api.Loop) string {
	if l == nil || len(l.Paths) == 0 {
		return ""
	}
	what := ": each reconcile rewrites "
	if l.Contested {
		what = ": it fights with " + cmp.Or(l.Rival, "another writer") + " over "
	}
	if l.Suspected {
		what = " suspected" + what
	}
	return what + strings.Join(l.Paths, ", ") + " of " + w.name(l.Rewrites)
}
