package decode

import (
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/vane/vane/internal/encoding/compactjson"
	"github.com/vane/vane/internal/encoding/raw"
)

func decodeUnstructured(object raw.Object) (map[string]any, error) {
	d := newDecoder(object)
	defer d.release()
	if d.Kind() == compactjson.Object {
		if content, ok := d.readAny(); ok {
			return content.(map[string]any), nil
		}
	}
	var content map[string]any
	err := json.Unmarshal(object.AsJSON().Data, &content)
	return content, err
}

// readAny reads a value as unstructured content, in which whole numbers are int64.
func (d *decoder) readAny() (value any, ok bool) {
	switch d.Kind() {
	case compactjson.String:
		return d.readString()
	case compactjson.Bool:
		return d.Bool()
	case compactjson.Int:
		return d.Int()
	case compactjson.Null:
		return nil, d.Null()
	case compactjson.Object:
		n, _ := d.Object()
		members := make(map[string]any, n)
		for range n {
			key, ok := d.readString()
			if ok {
				members[key], ok = d.readAny()
			}
			if !ok {
				return nil, false
			}
		}
		return members, true
	case compactjson.Array:
		n, _ := d.Array()
		elements := make([]any, n)
		for i := range elements {
			if elements[i], ok = d.readAny(); !ok {
				return nil, false
			}
		}
		return elements, true
	case compactjson.Part:
		members, err := decodeUnstructured(raw.Object{Data: d.JSON()})
		return members, err == nil
	default:
		var number any
		err := json.Unmarshal(d.JSON(), &number)
		return number, err == nil
	}
}
