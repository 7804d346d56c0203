package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vane/vane/cmd/vane/internal/kindwatch"
	"github.com/vane/vane/internal/observe/inspector/api"
)

const entryTime = "15:04:05.000"

// timelineWriter puts a timeline into words.
type timelineWriter struct {
	strings.Builder
	subject api.Object
	now     time.Time
}

func timelineText(t api.Timeline) string {
	w := &timelineWriter{subject: t.Object, now: t.Now}
	w.line("%s", subjectText(t))
	if t.ClusterError != "" {
		w.line("  its cluster is not ready: %s", t.ClusterError)
	}
	for _, note := range t.Notes {
		w.line("  %s", noteText(note))
	}
	for _, key := range t.Keys {
		w.state(key, len(t.Notes) > 0)
	}
	if t.Older > 0 {
		w.WriteString("\n")
		w.line("(%d older not shown; see them with --before %d, or raise --limit)", t.Older, t.Before)
	}
	for _, e := range slices.Backward(t.Entries) {
		w.WriteString("\n")
		at := w.clock(e.Time, entryTime)
		if e.Reconcile != nil {
			w.reconcile(at, e.Controller, e.Reconcile)
		} else if e.Filtered != nil {
			w.line("%s  %s: filtered out by predicate %d", at, e.Controller, e.Filtered.Predicate)
			w.cause("event", e.Filtered.Cause)
		}
	}
	return w.String()
}

// line is the only way in for text from the cluster, which must not steer the terminal.
func (w *timelineWriter) line(format string, args ...any) {
	w.WriteString(kindwatch.Printable(fmt.Sprintf(format, args...)) + "\n")
}

func (w *timelineWriter) detail(label, text string) { w.line("  %-7s %s", label, text) }

// clock has the date too, if that may be another day's.
func (w *timelineWriter) clock(t time.Time, layout string) string {
	if w.now.Sub(t).Abs() > 12*time.Hour {
		layout = "Jan 2 " + layout
	}
	return t.Local().Format(layout)
}

var resultWords = map[api.Result]string{
	api.Success: "succeeded", api.Requeue: "requeued", api.RequeueAfter: "succeeded", api.Error: "failed", api.TerminalError: "failed, with no retry",
}

func (w *timelineWriter) reconcile(at, controller string, r *api.Reconcile) {
	if r.Key != w.subject {
		controller += ", for " + w.other(r.Key)
	}
	result := cmp.Or(resultWords[r.Result], string(r.Result))
	if r.RequeueAfter > 0 {
		result += ", again in " + secondsText(r.RequeueAfter)
	}
	w.line("%s  %s: %s (waited %s, ran %s)", at, controller, result, secondsText(r.Wait), secondsText(r.Duration))
	for _, c := range r.Causes {
		w.cause("why", c)
	}
	for _, write := range r.Writes {
		text := w.name(write.Object)
		if write.Subresource != "" {
			text = write.Subresource + " of " + text
		}
		if write.Outcome != "" {
			text += " (" + string(write.Outcome) + ")"
		}
		if write.Error != "" {
			text += ", which failed: " + write.Error
		}
		w.detail(writeLabel(write), write.Verb+" "+text)
	}
	if r.MoreWrites > 0 {
		w.detail("wrote", fmt.Sprintf("%d more", r.MoreWrites))
	}
	if r.Error != "" {
		w.detail("error", r.Error)
		w.detail("log", "reconcileID "+r.ID)
	}
}

func writeLabel(write api.Write) string {
	switch {
	case write.Error != "":
		return "tried"
	case write.Outcome == api.ChangedNothing:
		return "no-op"
	}
	return "wrote"
}

var triggerWords = map[string]string{"initial_list": "initial list", "take_over": "take over", "source": "request"}

func (w *timelineWriter) cause(label string, c api.Cause) {
	text := cmp.Or(triggerWords[c.Trigger], c.Trigger)
	if c.Object != nil {
		text += " of " + w.name(*c.Object)
	}
	if c.Manager != "" {
		text += " by " + c.Manager
	}
	if c.Via != "" {
		text += " via " + c.Via
	}
	if !c.SameAs.IsZero() {
		text += " (the same event as at " + w.clock(c.SameAs, entryTime) + ")"
	}
	w.detail(label, text+andMore(c.Others))
	if len(c.Paths) > 0 {
		w.detail("", "  "+strings.Join(c.Paths, ", ")+andMore(c.MorePaths))
	}
}

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(", and %d more", n)
}

func (w *timelineWriter) name(o api.Object) string {
	if o == w.subject && o.Kind.Kind != "" {
		return "this " + o.Kind.Kind
	}
	return w.other(o)
}

// other names an object with its cluster, unless that is the subject's.
func (w *timelineWriter) other(o api.Object) string {
	if o.Cluster == w.subject.Cluster {
		return objectText(o)
	}
	return objectText(o) + inCluster(o.Cluster)
}

// subjectText leaves out the manager's cluster, if no other has the name.
func subjectText(t api.Timeline) string {
	if t.Object.Cluster == "" && len(t.OtherClusters) == 0 {
		return objectText(t.Object)
	}
	return objectText(t.Object) + inCluster(t.Object.Cluster)
}

func inCluster(name string) string {
	if name == "" {
		return " in the manager's cluster"
	}
	return " in cluster " + name
}

func objectText(o api.Object) string {
	return strings.TrimSpace(o.Kind.Kind + " " + strings.Trim(o.Namespace+"/"+o.Name, "/"))
}

// secondsText keeps two or three digits.
func secondsText(seconds float64) string {
	d, unit := time.Duration(seconds*float64(time.Second)), time.Microsecond
	for d/unit >= 100 && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit).String()
}
