// Package recorder defines how to get a recorder of Kubernetes Events, such as
// from a manager or a cluster.
package recorder

import (
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/record"
)

// EventRecorder records events.k8s.io/v1 Events, with or without annotations.
type EventRecorder interface {
	events.EventRecorder
	events.AnnotatedEventRecorder
}

// Provider hands out recorders. Recording never blocks. A text that is too long
// for the server is cut, repeats are counted, and a flood of events about one object
// is limited. A % in a format without arguments stays as it is.
//
// In events.k8s.io a note is cut to 1,024 bytes, and a reason or action to 128. An empty one of
// those two takes the other's value. In the core group a message is cut to 64 KiB. An event whose
// type is neither Normal nor Warning is logged and dropped. A manager that has lost its election
// doesn't wait for the events that are left.
type Provider interface {
	// GetEventRecorderFor returns a recorder of core/v1 Events whose source
	// component is name.
	//
	// Deprecated: Use GetEventRecorder, which records events.k8s.io/v1 Events.
	GetEventRecorderFor(name string) record.EventRecorder

	// GetEventRecorder returns a recorder whose reporting controller is name.
	// If that is not a qualified name, as the server wants, it is cut to 63
	// characters, with dashes for all but letters and digits.
	GetEventRecorder(name string) EventRecorder
}
