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
func (t *trial) holdLimit() time.Duration { return min(8*t.Patience, t.Timeout/2) }

// beginHold is called with mu held.
func (t *trial) beginHold() {
	t.hold = &hold{t.fault.resource, make(chan struct{})}
	t.timeline.add(byFault, "the watch of %s stops bringing events", t.fault.kind)
}

func (t *trial) held() *hold {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.hold
}

// release ends the hold, if there is one. After a lag the events flow on. After a gap
// the watches expire, so that the operator lists again.
func (t *trial) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.releaseLocked()
}

func (t *trial) releaseLocked() {
	if t.hold == nil {
		return
	}
	if t.fault.what == lag {
		t.timeline.add(byFault, "the watch of %s brings the events that it held back", t.fault.kind)
	} else {
		t.timeline.add(byFault, "those events are lost, and the operator lists %s again", t.fault.kind)
		for s := range t.streams {
			if s.resource == t.hold.resource {
				s.expired.Store(true)
				s.body.Close()
			}
		}
	}
	close(t.hold.released)
	t.hold = nil
	t.activity.note()
}

// stream is the body of a watch, without the events of other runs.
type stream struct {
	trial    *trial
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

func (t *trial) newStream(req *http.Request, r request, body io.ReadCloser, operated bool) *stream {
	s := &stream{
		trial: t, resource: r.resource, operated: operated, body: body,
		events: json.NewDecoder(body), listing: req.URL.Query().Get("sendInitialEvents") == "true",
	}
	s.ctx, s.cancel = context.WithCancel(req.Context())
	if operated {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.streams[s] = true
	}
	return s
}

func (s *stream) Close() error {
	s.cancel()
	s.trial.mu.Lock()
	delete(s.trial.streams, s)
	s.trial.mu.Unlock()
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
	case s.trial.hides(object):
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
	t := s.trial
	t.mu.Lock()
	t.sight(version{s.resource, resourceVersion})
	h := t.hold
	held := !s.listing && h != nil && h.resource == s.resource
	if held && t.struck == "" {
		t.struck = t.fault.kind + " " + quoteName(object, t.namespace)
		t.timeline.add(byFault, "the first event to be held: %s was %s", t.struck, strings.ToLower(eventType))
	}
	// What others do elsewhere in the cluster is no place for a fault.
	if !s.listing && t.ctx.Err() == nil && (object.namespace == t.namespace || t.written[s.resource]) {
		t.steps[t.step].events[s.resource] = true
	}
	t.mu.Unlock()

	if held {
		select {
		case <-h.released:
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
	t.activity.note()
	return nil
}
