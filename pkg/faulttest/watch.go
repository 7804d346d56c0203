package faulttest

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/encoding/raw"
)

// hold keeps the events of one resource from the operator.
type hold struct {
	resource schema.GroupResource
	released chan struct{}
}

// holdLimit is how long a step, or the operator after it, may be busy during a hold.
func (r *run) holdLimit() time.Duration { return min(8*r.Patience, r.Timeout/2) }

// beginHold is called with mu held.
func (r *run) beginHold() {
	r.hold = &hold{r.fault.resource, make(chan struct{})}
	r.timeline.add(byFault, "the watch of %s stops bringing events", r.fault.kind)
}

func (r *run) held() *hold {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.hold
}

// release ends the hold, if there is one. After a lag the events flow on. After a gap
// the watches expire, so that the operator lists again.
func (r *run) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.releaseLocked()
}

func (r *run) releaseLocked() {
	if r.hold == nil {
		return
	}
	if r.fault.what == lag {
		r.timeline.add(byFault, "the watch of %s brings the events that it held back", r.fault.kind)
	} else {
		r.timeline.add(byFault, "those events are lost, and the operator lists %s again", r.fault.kind)
		for s := range r.streams {
			if s.resource == r.hold.resource {
				s.expired.Store(true)
				s.body.Close()
			}
		}
	}
	close(r.hold.released)
	r.hold = nil
	r.activity.note()
}

// stream is the body of a watch, without the events of other runs.
type stream struct {
	run      *run
	resource schema.GroupResource
	operated bool // it is the operator's
	body     io.Closer
	ctx      context.Context // ends when it is closed
	cancel   context.CancelFunc
	expired  atomic.Bool

	// The reader has these to itself.
	events  *json.Decoder
	listing bool   // the initial events are not over
	unread  []byte // of the current event
	err     error  // follows unread
}

func (r *run) newStream(req *http.Request, call apiCall, body io.ReadCloser, operated bool) *stream {
	s := &stream{
		run: r, resource: call.resource, operated: operated, body: body,
		events: json.NewDecoder(body), listing: req.URL.Query().Get("sendInitialEvents") == "true",
	}
	s.ctx, s.cancel = context.WithCancel(req.Context())
	if operated {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.streams[s] = true
	}
	return s
}

func (s *stream) Close() error {
	s.cancel()
	s.run.mu.Lock()
	delete(s.run.streams, s)
	s.run.mu.Unlock()
	return s.body.Close()
}

func (s *stream) Read(p []byte) (int, error) {
	for len(s.unread) == 0 {
		if s.err != nil {
			return 0, s.err
		}
		if s.unread, s.err = s.next(); s.expired.Load() {
			s.unread, s.err = encodeExpiry(), io.EOF
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// next returns the next event, or nothing for one that is hidden.
func (s *stream) next() ([]byte, error) {
	var event struct {
		Type   string          `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	if err := s.events.Decode(&event); err != nil {
		return nil, err
	}
	var meta raw.Meta
	_ = raw.Object{Data: event.Object}.Scan(&meta) // the client reports what is malformed
	object := ref{s.resource, string(meta.Namespace), string(meta.Name)}
	switch {
	case object.name == "":
		s.listing = s.listing && !meta.EndsInitialEvents
	case s.run.hides(object):
		return nil, nil
	case s.operated:
		if err := s.admit(event.Type, object, string(meta.ResourceVersion)); err != nil {
			return nil, err
		}
	}
	encoded, err := json.Marshal(event)
	return append(encoded, '\n'), err
}

// admit records an event, and waits while it is held. An initial list never is: the
// read that has started it would wait too.
func (s *stream) admit(eventType string, object ref, resourceVersion string) error {
	r := s.run
	r.mu.Lock()
	r.noteVersion(version{s.resource, resourceVersion})
	h := r.hold
	held := !s.listing && h != nil && h.resource == s.resource
	if held && r.injectedAt == "" {
		r.injectedAt = r.fault.kind + " " + quoteName(object, r.namespace)
		r.timeline.add(byFault, "the first event to be held: %s was %s", r.injectedAt, strings.ToLower(eventType))
	}
	// What others do elsewhere in the cluster is no place for a fault.
	if !s.listing && r.ctx.Err() == nil && (object.namespace == r.namespace || r.written[s.resource]) {
		r.steps[r.step].events[s.resource] = true
	}
	r.mu.Unlock()

	if held {
		select {
		case <-h.released:
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
	r.activity.note()
	return nil
}
