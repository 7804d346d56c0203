// Package change describes one change of a cached object without decoding it,
// so that whoever receives it pays only for the part that it looks at.
package change

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/slots"
)

// Event is one change. A create has no Old, and a delete has no New.
type Event struct {
	Kind     schema.GroupVersionKind
	Old, New Object

	// InitialList marks a create of an object that was there before the handler.
	InitialList bool
	// Resync marks a periodic update in which nothing changed.
	Resync bool
	// StateUnknown marks a delete that the watch missed. Old is then the last
	// state that the cache knew, which may not be the object's last.
	StateUnknown bool
	// Merged marks an event that stands for several, whose other versions are lost.
	Merged bool
	// Gap says that objects have come and gone unreported, while the handler was far behind.
	Gap bool
	// WasUndecodable says that a read has failed on Old, which may be news to a handler
	// that decodes nothing.
	WasUndecodable bool
	// Replay, unless zero, is the number of the replay that repeats an InitialList create.
	Replay uint32
}

// AsCreate returns what a restart would show of the event: a create, unless it is a delete.
func (e Event) AsCreate() (_ Event, exists bool) {
	return Event{Kind: e.Kind, New: e.New}, e.New != nil
}

// Latest returns New, or Old if there is none.
func (e Event) Latest() Object {
	if e.New != nil {
		return e.New
	}
	return e.Old
}

// Cluster returns the name of the object's cluster, which the manager's own lacks. It is
// known only for an object from one of Vane's caches.
func (e Event) Cluster() (name string, known bool) {
	if stored, ok := e.Latest().(Stored); ok {
		return stored.Cluster(), true
	}
	return "", false
}

// Object is one version of an object. Its methods are safe for concurrent use.
type Object interface {
	Key() types.NamespacedName
	UID() types.UID
	ResourceVersion() string

	// Metadata returns a new object of the informer's Go type with only its kind
	// and metadata set, less managedFields. It works where Whole fails. The user's
	// code must get a [StandIn] instead.
	Metadata() runtime.Object

	// Whole decodes the object. All handlers of the event share the result, and
	// must not change it.
	Whole() (runtime.Object, error)
}

// Handler takes events undecoded. Vane's informers call OnChange, and none of
// its other methods, on a client-go ResourceEventHandler that implements it.
// Calls to one handler never overlap. One that runs the user's code must recover its panics.
type Handler interface {
	OnChange(Event)
}

// Replay is a request to give a handler a create for each cached object.
type Replay struct {
	// Number marks those events.
	Number uint32
	// Slots, unless empty, are the only namespaces that are wanted of a split informer.
	Slots slots.Set
}

// Replayer is a handler's registration with one of Vane's informers.
type Replayer interface {
	// Replay gives the handler the creates, in order with its other events. It returns when the
	// handler has had them, or has been removed, or ctx has ended.
	Replay(context.Context, Replay)
}

// Stored is an Object that a cache holds as bytes.
type Stored interface {
	Object
	// Cluster is the name of that cache's cluster, if it has one.
	Cluster() string
	// Undecoded returns the same version in a form that never holds a decoded object.
	Undecoded() Stored
	// StillUndecodable reports whether the cache has the object now, in a version that doesn't decode.
	StillUndecodable() bool
	// Labels decodes nothing else.
	Labels() map[string]string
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
