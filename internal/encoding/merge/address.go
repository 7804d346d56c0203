package merge

import (
	"encoding/json"
	"errors"

	"k8s.io/apimachinery/pkg/types"
)

// WithMetadata returns an object, or a patch in the form of one, that states a field of
// the metadata. It fails if document is no JSON object.
func WithMetadata(document []byte, field, value string) ([]byte, error) {
	var members, metadata map[string]json.RawMessage
	if err := json.Unmarshal(document, &members); err != nil || members == nil {
		return nil, errors.Join(errors.New("not a JSON object"), err)
	}
	if stated, ok := members["metadata"]; ok {
		if err := json.Unmarshal(stated, &metadata); err != nil {
			return nil, err
		}
	}
	if metadata == nil {
		metadata = map[string]json.RawMessage{}
	}
	// Strings, and members that have been parsed, always encode.
	metadata[field], _ = json.Marshal(value)
	members["metadata"], _ = json.Marshal(metadata)
	return json.Marshal(members)
}

// TestingUID returns a JSON patch that first tests the object's UID.
func TestingUID(patch []byte, uid types.UID) ([]byte, error) {
	var steps []json.RawMessage
	if err := json.Unmarshal(patch, &steps); err != nil {
		return nil, err
	}
	test, err := json.Marshal(testUID(uid)[0])
	if err != nil {
		return nil, err
	}
	return json.Marshal(append([]json.RawMessage{test}, steps...))
}
