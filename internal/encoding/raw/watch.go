package raw

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/vane/vane/internal/encoding/jsonscan"
)

// Item is an object of a response, with its metadata. It points into the response's
// buffer, and is valid until the next item is read.
type Item struct {
	Object Object
	Meta   Meta
}

// Watch reads the events of a watch response, in either encoding.
type Watch struct {
	body     io.Closer
	r        reader
	encoding Encoding
	item     Item
}

// NewWatch reads events from body.
func NewWatch(body io.ReadCloser) *Watch {
	return &Watch{body: body, r: reader{src: body}}
}

// Close closes the response.
func (w *Watch) Close() { _ = w.body.Close() }

// Next returns the next event. It returns io.EOF if the server ended the watch
// between two events, and an error event as its StatusError.
func (w *Watch) Next() (watch.EventType, *Item, error) {
	// The last item must not keep its buffer alive during the wait.
	clear(w.item.Meta.Labels)
	w.item = Item{Meta: Meta{Labels: w.item.Meta.Labels[:0]}}
	// A protobuf frame starts with the top byte of its length, which is below
	// every character that JSON may start with.
	if w.r.read == 0 && w.r.peekByte() < '\t' {
		w.encoding = Protobuf
	}
	next := w.nextJSON
	if w.encoding == Protobuf {
		next = w.nextProto
	}
	name, data, ok := next()
	if !ok {
		return "", nil, cmp.Or(w.r.err, fmt.Errorf("reading a watch event: %w", ErrMalformed))
	}
	w.item.Object = Object{Encoding: w.encoding, Data: data}

	for _, known := range [...]watch.EventType{watch.Modified, watch.Added, watch.Deleted, watch.Bookmark} {
		if string(name) == string(known) {
			return known, &w.item, w.item.Object.Scan(&w.item.Meta)
		}
	}
	if string(name) != string(watch.Error) {
		return "", nil, fmt.Errorf("a watch event of type %.20q: %w", name, ErrMalformed)
	}
	failure := &apierrors.StatusError{}
	if err := w.item.Object.Unmarshal(&failure.ErrStatus); err != nil {
		return "", nil, fmt.Errorf("reading a watch's error event: %w", err)
	}
	return "", nil, failure
}

func (w *Watch) nextProto() (name, object []byte, ok bool) {
	header := w.r.peek(4)
	if header == nil {
		return nil, nil, false
	}
	frame := w.r.take(4 + uint64(binary.BigEndian.Uint32(header)))
	if frame == nil {
		return nil, nil, false
	}
	event := frame[4:]
	wrapped, err := Unwrap(protoField(protoField(event, eventObject), extensionRaw))
	return protoField(event, eventType), wrapped.Data, err == nil && wrapped.Encoding == Protobuf
}

// nextJSON finds the end of the event by those of its members, so that the object is scanned once.
func (w *Watch) nextJSON() (name, object []byte, ok bool) {
	r := &w.r
	if r.jsonPeek() != '{' {
		return nil, nil, false
	}
	var nameAt, objectAt, objectEnd int
	at := r.jsonStart(1)
	for r.err == nil && r.buf[r.pos+at] != '}' {
		keyEnd := r.jsonEnd(at)
		start := r.jsonStart(keyEnd)
		end := r.jsonEnd(start)
		if r.err != nil {
			break
		}
		switch string(r.buf[r.pos+at : r.pos+keyEnd]) {
		case `"type"`:
			nameAt = start
		case `"object"`:
			objectAt, objectEnd = start, end
		}
		at = r.jsonStart(end)
	}
	event := r.take(uint64(at + 1))
	if event == nil {
		return nil, nil, false
	}
	c := jsonscan.At(event[nameAt:])
	name = c.Text()
	return name, event[objectAt:objectEnd:objectEnd], !c.Failed()
}
