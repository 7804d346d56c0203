package raw

import (
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

// ReadList passes each item of a list response to each, as it arrives, and returns
// the list's metadata. A response that ends early is an error.
func ReadList(body io.Reader, each func(*Item)) (metav1.ListMeta, error) {
	l := list{reader: reader{src: body}, each: each}
	if l.peekByte() == protoMagic[0] {
		l.readProto()
	} else {
		l.readJSON()
	}
	l.release()
	if l.err != nil {
		return metav1.ListMeta{}, fmt.Errorf("reading a list: %w", cutShort(l.err))
	}
	// Reaching the end lets an HTTP/1 connection be used again.
	_, _ = io.CopyN(io.Discard, body, busyBuffer)
	return l.meta, nil
}

type list struct {
	reader
	each func(*Item)
	item Item
	meta metav1.ListMeta
}

func (l *list) emit(object Object) {
	l.item.Object = object
	l.fail(object.Scan(&l.item.Meta))
	if l.err == nil {
		l.each(&l.item)
	}
}

func (l *list) readProto() {
	size := l.enterEnvelope()
	for start := l.read; l.err == nil && l.read-start < size; {
		number, length := l.protoHeader()
		switch data := l.take(length); number {
		case objectMetadata:
			l.fail(l.meta.Unmarshal(data))
		case listItems:
			l.emit(Object{Encoding: Protobuf, Data: data})
		}
	}
}

func (l *list) readJSON() {
	if !l.jsonMark('{') {
		l.fail(ErrMalformed)
	}
	isList := false
	for l.err == nil && !l.jsonMark('}') {
		switch string(l.jsonValue()) {
		case `"items"`:
			isList = true
			l.readJSONItems()
		case `"metadata"`:
			l.fail(json.Unmarshal(l.jsonValue(), &l.meta))
		default:
			l.jsonValue()
		}
	}
	// Taking some other document for an empty list would empty the cache.
	if !isList && l.meta.ResourceVersion == "" {
		l.fail(fmt.Errorf("the response has neither items nor a version: %w", ErrMalformed))
	}
}

func (l *list) readJSONItems() {
	if l.jsonMark('[') {
		for l.err == nil && !l.jsonMark(']') {
			l.emit(Object{Encoding: JSON, Data: l.jsonValue()})
		}
	} else if string(l.jsonValue()) != "null" {
		l.fail(ErrMalformed)
	}
}
