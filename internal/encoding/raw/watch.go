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

func (w *Watch) nextJSON() (name, object []byte, ok bool) {
	c := jsonscan.At(w.r.jsonValue())
	for c.Expect('{'); c.More('}'); {
		switch string(c.Key()) {
		case "type":
			name = c.Text()
		case "object":
			object = c.Value()
		default:
			c.Value()
		}
	}
	return name, object, !c.Failed()
}
