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

// Provider hands out recorders. Recording never blocks, and is best effort.
type Provider interface {
	// GetEventRecorderFor returns a recorder of core/v1 Events whose source
	// component is name.
	//
	// Deprecated: Use GetEventRecorder, which records events.k8s.io/v1 Events.
	GetEventRecorderFor(name string) record.EventRecorder

	// GetEventRecorder returns a recorder whose reporting controller is name.
	// The server wants a qualified name that, with a dash and the host name
	// after it, has at most 128 characters.
	GetEventRecorder(name string) EventRecorder
}
