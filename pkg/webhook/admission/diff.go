package admission

import (
	"encoding/json"
	"errors"
	"math"

	"gomodules.xyz/jsonpatch/v2"
)

// diff returns the operations that turn one JSON document into another.
func diff(from, to []byte) ([]jsonpatch.Operation, error) {
	if !json.Valid(from) || !json.Valid(to) {
		return nil, errors.New("can't make a patch: a document is not valid JSON")
	}
	patches, err := jsonpatch.CreatePatch(from, to)
	for i := range patches {
		patches[i].Value = plainNumbers(patches[i].Value)
	}
	return patches, err
}

// plainNumbers turns numbers into float64, which tests of handlers compare patches
// with. Those that could lose digits stay json.Number.
func plainNumbers(value any) any {
	switch value := value.(type) {
	case json.Number:
		if f, err := value.Float64(); err == nil && math.Abs(f) < 1<<53 {
			return f
		}
	case map[string]any:
		for key, field := range value {
			value[key] = plainNumbers(field)
		}
	case []any:
		for i, item := range value {
			value[i] = plainNumbers(item)
		}
	}
	return value
}
