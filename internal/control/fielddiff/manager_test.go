package fielddiff

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/internal/cache/change"
)

type yamlObject struct {
	change.Object
	text string
}

func (o yamlObject) Whole() (runtime.Object, error) {
	return &unstructured.Unstructured{Object: decodeObject([]byte(o.text))}, nil
}

func TestManagerOfAnEvent(t *testing.T) {
	entry := func(manager, second, fields string) string {
		return `{manager: ` + manager + `, operation: Update, time: "2026-01-01T00:00:0` + second + `Z", fieldsV1: {` + fields + `}},`
	}
	object := func(fields, metadata, entries string) change.Object {
		return yamlObject{text: `{` + fields + `, metadata: {` + metadata + ` managedFields: [` + entries + `]}}`}
	}
	const ownsA, ownsB = `"f:a": {}`, `"f:b": {}`
	apart := entry("first", "1", ownsA) + entry("second", "2", ownsB)
	scaled := `{manager: scaler, operation: Update, subresource: scale, fieldsV1: {` + ownsA + `}},` + entry("second", "2", ownsB)
	together := entry("first", "1", ownsA) + entry("second", "1", ownsB)
	for name, c := range map[string]struct {
		event change.Event
		want  string
	}{
		"create":       {change.Event{New: object("a: 1", "", entry("first", "1", ownsA))}, "first"},
		"initial list": {change.Event{New: object("a: 1", "", entry("first", "1", ownsA)), InitialList: true}, ""},
		"delete":       {change.Event{Old: object("a: 1", "", apart)}, ""},
		"later write": {change.Event{
			Old: object("a: 1", "", apart), New: object("a: 2", "", entry("first", "3", ownsA)+entry("second", "2", ownsB)),
		}, "first"},
		"second write in one second": {change.Event{Old: object("b: 1", "", apart), New: object("b: 2", "", apart)}, "second"},
		"two managers in one second": {change.Event{Old: object("a: 1, b: 1", "", together), New: object("a: 2, b: 1", "", together)}, "first"},
		"start of a deletion": {change.Event{
			Old: object("a: 1", "", apart), New: object("a: 1", `deletionTimestamp: "2026-01-01T00:00:09Z",`, apart),
		}, ""},
		"second scaling": {change.Event{Old: object("a: 1", "", scaled), New: object("a: 2", "", scaled)}, "scaler"},
		"removal": {change.Event{
			Old: object("a: 1, b: 1", "", entry("first", "1", ownsA+","+ownsB)), New: object("a: 1", "", entry("first", "1", ownsA)),
		}, ""},
		"stripped": {change.Event{Old: object("a: 1", "", ""), New: object("a: 2", "", "")}, ""},
	} {
		if got := ManagerOf(c.event); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
