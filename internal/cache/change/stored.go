package change

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Stored is an Object that a cache holds as bytes.
type Stored interface {
	Object
	// Undecoded returns the same version in a form that never holds a decoded object.
	Undecoded() Stored
	// StillUndecodable reports whether the cache has the object now, in a version that doesn't decode.
	StillUndecodable() bool
	// ManagedFields decodes only that part, and the deletion timestamp.
	ManagedFields() (entries []metav1.ManagedFieldsEntry, terminating bool)
}

// Undecoded returns the event in a form that is cheap to keep.
func (e Event) Undecoded() Event {
	for _, side := range []*Object{&e.Old, &e.New} {
		if stored, ok := (*side).(Stored); ok {
			*side = stored.Undecoded()
		}
	}
	return e
}
