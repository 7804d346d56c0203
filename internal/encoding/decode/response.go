package decode

import (
	"fmt"
	"reflect"

	"github.com/vane/vane/internal/encoding/compress"
	"github.com/vane/vane/internal/encoding/protokinds"
	"github.com/vane/vane/internal/encoding/raw"
)

// Unmarshal is [raw.Object.Unmarshal] by a plan, for a value that has no [Type], such as a list or
// an apply configuration. into must point to a zero value, which then shares no memory with the data.
func Unmarshal(object raw.Object, into any) (err error) {
	target := reflect.ValueOf(into)
	_, readsProtobuf := into.(protokinds.Message)
	switch content, schemaless := into.(*map[string]any); {
	case object.Encoding == raw.Protobuf && !readsProtobuf:
		err = fmt.Errorf("the server sent protobuf, which %T can't read", into)
	case object.Encoding == raw.Protobuf:
		err = decodeProto(compileProto(target.Type().Elem()), object.Data, compress.Origin{}, target)
	case schemaless:
		*content, err = decodeUnstructured(object)
	default:
		_, err = decodeJSON(compile(target.Type().Elem()), object, compress.Origin{}, target)
	}
	return err
}
