package controller

import (
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/change"
	"github.com/vane/vane/internal/control/schedule"
	"github.com/vane/vane/pkg/queue"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// maxLoggedCauses keeps a log line short. The inspector and traces have the rest.
const maxLoggedCauses = 4

// note records a cause of key's next run, before the key is queued for it.
func (c *controller[request]) note(key request, cause schedule.Cause) {
	if len(c.observers) > 0 || !cause.Unchanged() {
		cause.Change = cause.Change.Undecoded()
	}
	kept := cause
	if !c.working.Load() && !cause.Unchanged() {
		kept.Change = change.Event{} // a standby would keep old versions until it is elected
	}
	c.unvetted.note(c.ledger, key, cause, kept)
	for _, o := range c.observers {
		o.Woke(nameOf(key), cause)
	}
}

// addLater queues key with a delay or with back-off. watch is nil if the reconciler asks.
func (c *controller[request]) addLater(key request, o queue.AddOpts, watch *schedule.Source) {
	if o.RateLimited {
		c.note(key, schedule.Cause{Trigger: schedule.Retry, Source: watch, At: time.Now()})
	} else {
		c.note(key, schedule.Cause{Trigger: schedule.Timer, Source: watch, At: time.Now().Add(o.After)})
	}
	c.queue.AddWithOpts(o, key)
}

func (c *controller[request]) report(span trace.Span, r schedule.Report) {
	if span.IsRecording() {
		c.endSpan(span, r)
	}
	for _, o := range c.observers {
		o.Finished(r)
	}
}

func (c *controller[request]) state() schedule.State {
	started := c.working.Load()
	state := c.ledger.State()
	state.Started, state.Queued = started, c.queue.Len()
	return state
}

func (c *controller[request]) hurry() {
	for _, key := range c.ledger.Expedite(time.Now()) {
		c.queue.Add(key)
	}
}

func watchOf[request comparable](src source.TypedSource[request]) *schedule.Source {
	if d, ok := src.(schedule.Describer); ok {
		return new(d.Describe())
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(fmt.Sprintf("%T", src), "*"), "[")
	return &schedule.Source{Name: strings.Replace(name, "source.Typed", "source.", 1)}
}

func nameOf[request comparable](key request) types.NamespacedName {
	if req, ok := any(key).(reconcile.Request); ok {
		return req.NamespacedName
	}
	return types.NamespacedName{Name: fmt.Sprint(key)}
}

// inWords describes the first causes, up to limit, and counts the rest.
func inWords(causes []schedule.Cause, limit int) []string {
	words := make([]string, 0, min(len(causes), limit+1))
	rest := 0
	for i, c := range causes {
		if i < limit {
			words = append(words, c.String())
		} else {
			rest += 1 + c.Others
		}
	}
	if rest > 0 {
		words = append(words, fmt.Sprintf("%d more", rest))
	}
	return words
}
