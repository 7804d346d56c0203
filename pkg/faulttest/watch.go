package faulttest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/internal/encoding/raw"
)

// holdLimit is how long a step, or the operator after it, may be busy during a hold: the
// time in which a watch fault keeps events from the operator.
func (r *run) holdLimit() time.Duration { return min(8*r.Patience, r.Timeout/2) }

// down reports whether the operator is kept from starting again.
func (r *run) down() bool { return r.fault.staysDown() && r.holding() }

// holding reports whether the fault is keeping events from the operator, or keeping it down.
func (r *run) holding() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.held
}

// release ends the hold, if there is one. After a lag the events flow on. After a gap
// the watches expire, so that the operator lists again.
func (r *run) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.releaseLocked()
}

func (r *run) releaseLocked() {
	if !r.held {
		return
	}
	if r.fault.what == lag {
		r.timeline.add(byFault, "the watch of %s brings the events that it held back", r.fault.kind)
	}
	if r.fault.what == gap {
		r.timeline.add(byFault, "those events are lost, and the operator lists %s again", r.fault.kind)
	}
	r.held = false
	r.markReleased()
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
	expires  bool // when the hold ends, since the fault is a gap in this watch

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
	s.expires = operated && r.fault.what == gap && r.fault.resource == call.resource && r.released.Err() == nil
	if s.expires {
		context.AfterFunc(r.released, func() { body.Close() })
	}
	return s
}

func (s *stream) Close() error {
	s.cancel()
	return s.body.Close()
}

func (s *stream) Read(p []byte) (int, error) {
	for len(s.unread) == 0 {
		if s.err != nil {
			return 0, s.err
		}
		if s.unread, s.err = s.next(); s.expires && s.run.released.Err() != nil {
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

// admit notes an event, and waits while it is held. An initial list never is: the
// read that has started it would wait too.
func (s *stream) admit(eventType string, object ref, resourceVersion string) error {
	r := s.run
	r.mu.Lock()
	r.noteVersion(version{s.resource, resourceVersion})
	held := !s.listing && r.held && r.fault.resource == s.resource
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
		case <-r.released.Done():
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
	r.activity.note()
	return nil
}

// encodeExpiry returns the event with which a server ends a watch that can't be resumed.
func encodeExpiry() []byte {
	return fmt.Appendf(nil, "{\"type\":\"ERROR\",\"object\":%s}\n", encodeFailure(http.StatusGone, metav1.StatusReasonExpired))
}
