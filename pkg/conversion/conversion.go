// Package conversion has the interfaces through which the versions of a custom
// resource convert into each other. One version is the Hub; each of the others is
// Convertible to and from it. Package webhook/conversion serves them to the API server.
package conversion

import "k8s.io/apimachinery/pkg/runtime"

// Hub is the one version of a kind through which all conversions pass.
type Hub interface {
	runtime.Object

	// Hub is a marker, and is never called.
	Hub()
}

// Convertible is a version of a kind other than its Hub.
type Convertible interface {
	runtime.Object

	// ConvertTo fills dst from the receiver.
	ConvertTo(dst Hub) error

	// ConvertFrom fills the receiver from src.
	ConvertFrom(src Hub) error
}
