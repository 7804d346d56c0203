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
	l := list{r: reader{src: body}, each: each}
	start, err := l.r.peek(1)
	if err == nil {
		if start[0] == protoMagic[0] {
			err = l.readProto()
		} else {
			err = l.readJSON()
		}
	}
	if err != nil {
		return metav1.ListMeta{}, fmt.Errorf("reading a list: %w", cutShort(err))
	}
	// Reaching the end lets an HTTP/1 connection be used again.
	_, _ = io.CopyN(io.Discard, body, busyBuffer)
	return l.meta, nil
}

type list struct {
	r    reader
	each func(*Item)
	item Item
	meta metav1.ListMeta
}

func (l *list) emit(object Object) error {
	l.item.Object = object
	if err := object.Scan(&l.item.Meta); err != nil {
		return err
	}
	l.each(&l.item)
	return nil
}

func (l *list) readProto() error {
	size, err := l.r.enterEnvelope()
	if err != nil {
		return err
	}
	for start := l.r.read; uint64(l.r.read-start) < size; {
		number, length, err := l.r.protoHeader()
		if err != nil {
			return err
		}
		data, err := l.r.take(length)
		switch {
		case err != nil:
		case number == objectMetadata:
			err = l.meta.Unmarshal(data)
		case number == listItems:
			err = l.emit(Object{Encoding: Protobuf, Data: data})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *list) readJSON() error {
	if ok, err := l.r.jsonMark('{'); err != nil {
		return err
	} else if !ok {
		return ErrMalformed
	}
	isList := false
	for {
		if end, err := l.r.jsonMark('}'); err != nil {
			return err
		} else if end {
			break
		}
		key, err := l.r.jsonValue()
		if err != nil {
			return err
		}
		switch string(key) {
		case `"items"`:
			isList, err = true, l.readJSONItems()
		case `"metadata"`:
			var value []byte
			if value, err = l.r.jsonValue(); err == nil {
				err = json.Unmarshal(value, &l.meta)
			}
		default:
			_, err = l.r.jsonValue()
		}
		if err != nil {
			return err
		}
	}
	// Taking some other document for an empty list would empty the cache.
	if !isList && l.meta.ResourceVersion == "" {
		return fmt.Errorf("the response has neither items nor a version: %w", ErrMalformed)
	}
	return nil
}

func (l *list) readJSONItems() error {
	if isArray, err := l.r.jsonMark('['); err != nil {
		return err
	} else if !isArray {
		value, err := l.r.jsonValue()
		if err == nil && string(value) != "null" {
			return ErrMalformed
		}
		return err
	}
	for {
		if end, err := l.r.jsonMark(']'); end || err != nil {
			return err
		}
		data, err := l.r.jsonValue()
		if err != nil {
			return err
		}
		if err := l.emit(Object{Encoding: JSON, Data: data}); err != nil {
			return err
		}
	}
}
