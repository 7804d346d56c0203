package raw

import (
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
	if w.r.read == 0 {
		// A protobuf frame starts with the top byte of its length, which is below
		// every character that JSON may start with.
		first, err := w.r.peek(1)
		if err != nil {
			return "", nil, err
		}
		if first[0] < '\t' {
			w.encoding = Protobuf
		}
	}
	next := w.nextJSON
	if w.encoding == Protobuf {
		next = w.nextProto
	}
	name, data, err := next()
	if err != nil {
		return "", nil, err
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

func (w *Watch) nextProto() (name, object []byte, err error) {
	header, err := w.r.peek(4)
	if err != nil {
		return nil, nil, err
	}
	frame, err := w.r.take(4 + uint64(binary.BigEndian.Uint32(header)))
	if err != nil {
		return nil, nil, err
	}
	event := frame[4:]
	wrapped, err := Unwrap(protoField(protoField(event, eventObject), extensionRaw))
	if err != nil || wrapped.Encoding != Protobuf {
		return nil, nil, fmt.Errorf("reading a watch event: %w", ErrMalformed)
	}
	return protoField(event, eventType), wrapped.Data, nil
}

func (w *Watch) nextJSON() (name, object []byte, err error) {
	frame, err := w.r.jsonValue()
	if err != nil {
		return nil, nil, err
	}
	c := jsonscan.At(frame)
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
	if c.Failed() {
		return nil, nil, fmt.Errorf("reading a watch event: %w", ErrMalformed)
	}
	return name, object, nil
}
