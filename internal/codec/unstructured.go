package codec

import (
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/vane/vane/internal/jsonscan"
)

// maxDepth is where nesting is left to Kubernetes' decoder, which has a limit.
const maxDepth = 1000

func decodeUnstructured(data []byte) (map[string]any, error) {
	d := &decoder{Cursor: jsonscan.At(data)}
	if content, ok := d.readAny(0).(map[string]any); ok && !d.Failed() {
		return content, nil
	}
	var content map[string]any
	err := json.Unmarshal(data, &content)
	return content, err
}

// readAny reads a value as unstructured content, in which whole numbers are int64.
func (d *decoder) readAny(depth int) any {
	if depth > maxDepth {
		d.Fail()
	}
	switch d.Peek() {
	case '"':
		return d.readString()
	case 't', 'f':
		return d.readBool()
	case '{':
		members := map[string]any{}
		for d.Expect('{'); d.More('}'); {
			key := d.keep(d.Key())
			members[key] = d.readAny(depth + 1)
		}
		return members
	case '[':
		elements := []any{}
		for d.Expect('['); d.More(']'); {
			elements = append(elements, d.readAny(depth+1))
		}
		return elements
	}
	if d.Null() {
		return nil
	}
	text := d.Value()
	if n, ok := parseInt(text); ok {
		return n
	}
	var number any
	if json.Unmarshal(text, &number) != nil {
		d.Fail()
	}
	return number
}
