package recording

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	eventsv1client "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/ptr"
)

const (
	// The times of a series are those that Kubernetes' own components use.
	seriesEndsAfter = 6 * time.Minute
	seriesRefresh   = 30 * time.Minute

	maxSeries = 16 << 10
)

// topicKey is what events share that differ in their notes at most.
type topicKey struct {
	controller, eventType, reason, action string
	regarding, related                    corev1.ObjectReference
}

type topic struct {
	series   []*series // one for each note, the newest last; never empty
	newNotes flowcontrol.PassiveRateLimiter
}

// A series is an event and its repeats.
type series struct {
	first *eventsv1.Event // never changed
	count int32
	last  time.Time

	writtenCount int32
	writtenAt    time.Time
}

// seriesWriter writes each note as an Event of its own, and counts its repeats. The first
// repeat is written at once, and later ones when the series is refreshed or has ended.
type seriesWriter struct {
	client eventsv1client.EventsGetter
	outbox *outbox

	mu      sync.Mutex
	topics  map[topicKey]*topic
	size    int         // the number of series in topics
	sweeper *time.Timer // nil until there is a topic, and after the sweep that leaves none
	stopped bool
}

func newSeriesWriter(client eventsv1client.EventsGetter, log logr.Logger) *seriesWriter {
	return &seriesWriter{client: client, outbox: newOutbox(maxSenders, log), topics: map[topicKey]*topic{}}
}

func (w *seriesWriter) add(e *eventsv1.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	key := topicKey{e.ReportingController, e.Type, e.Reason, e.Action, e.Regarding, ptr.Deref(e.Related, corev1.ObjectReference{})}
	t := w.topics[key]
	if t == nil {
		t = &topic{newNotes: flowcontrol.NewTokenBucketPassiveRateLimiter(perSecond, burst)}
		w.topics[key] = t
	}
	s := t.seriesOf(e.Note)
	if s == nil {
		s = &series{first: e}
		t.series = append(t.series, s)
		w.size++
	}
	s.count, s.last = s.count+1, e.EventTime.Time
	if s.count <= 2 {
		w.write(s)
	}

	// Map order picks the topic. The least recent would always be the next to come, if more than fit take turns.
	if w.size > maxSeries {
		for key := range w.topics {
			w.end(key, func(*series) bool { return true })
			break
		}
	}
	if w.sweeper == nil {
		w.sweeper = time.AfterFunc(seriesEndsAfter, w.sweep)
	}
}

// seriesOf returns the series in which a note counts, or nil if it begins one.
// Past the rate limit, a new note counts as a repeat of the newest.
func (t *topic) seriesOf(note string) *series {
	if i := slices.IndexFunc(t.series, func(s *series) bool { return s.first.Note == note }); i >= 0 {
		return t.series[i]
	}
	if t.newNotes.TryAccept() {
		return nil
	}
	return t.series[len(t.series)-1]
}

// sweep ends the series that have gone quiet, and keeps the Events of the others from expiring.
func (w *seriesWriter) sweep() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, t := range w.topics {
		w.end(key, func(s *series) bool { return time.Since(s.last) >= seriesEndsAfter })
		for _, s := range t.series {
			if time.Since(s.writtenAt) >= seriesRefresh {
				w.write(s)
			}
		}
	}
	w.sweeper = nil
	if w.size > 0 {
		w.sweeper = time.AfterFunc(seriesEndsAfter, w.sweep)
	}
}

// end writes and forgets those series of a topic that are over. It needs w.mu.
func (w *seriesWriter) end(key topicKey, over func(*series) bool) {
	t := w.topics[key]
	t.series = slices.DeleteFunc(t.series, func(s *series) bool {
		if !over(s) {
			return false
		}
		w.write(s)
		w.size--
		return true
	})
	if len(t.series) == 0 {
		delete(w.topics, key)
	}
}

// stop ends every series, and flushes until ctx ends.
func (w *seriesWriter) stop(ctx context.Context) {
	w.mu.Lock()
	w.stopped = true
	if w.sweeper != nil {
		w.sweeper.Stop()
	}
	for key := range w.topics {
		w.end(key, func(*series) bool { return true })
	}
	w.mu.Unlock()
	w.outbox.flush(ctx)
}

// write hands s to the outbox, unless that has had its count. It needs w.mu.
func (w *seriesWriter) write(s *series) {
	if s.writtenCount == s.count {
		return
	}
	s.writtenCount, s.writtenAt = s.count, time.Now()
	event := *s.first
	out := &write{
		name:    types.NamespacedName{Namespace: event.Namespace, Name: event.Name},
		size:    event.Size(),
		subject: &event.Regarding, reason: event.Reason, note: event.Note,
		create: func(ctx context.Context) error {
			_, err := w.client.Events(event.Namespace).Create(ctx, &event, metav1.CreateOptions{})
			return err
		},
	}
	if s.count > 1 {
		event.Series = &eventsv1.EventSeries{Count: s.count, LastObservedTime: metav1.NewMicroTime(s.last)}
		out.patch = func(ctx context.Context) error {
			patch, err := json.Marshal(map[string]*eventsv1.EventSeries{"series": event.Series})
			if err == nil {
				_, err = w.client.Events(event.Namespace).Patch(ctx, event.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			}
			return err
		}
	}
	w.outbox.put(out)
}
