// Package controllerutil has the steps that most reconcilers share: finalizers,
// owner references, and bringing an object to its desired state.
package controllerutil

import (
	"slices"

	"github.com/vane/vane/pkg/client"
)

// ContainsFinalizer reports whether o has the finalizer.
func ContainsFinalizer(o client.Object, finalizer string) bool {
	return slices.Contains(o.GetFinalizers(), finalizer)
}

// AddFinalizer gives o the finalizer, in memory, and reports whether it was absent.
func AddFinalizer(o client.Object, finalizer string) (finalizersUpdated bool) {
	if ContainsFinalizer(o, finalizer) {
		return false
	}
	o.SetFinalizers(append(slices.Clip(o.GetFinalizers()), finalizer))
	return true
}

// RemoveFinalizer takes the finalizer from o, in memory, and reports whether it was present.
func RemoveFinalizer(o client.Object, finalizer string) (finalizersUpdated bool) {
	if !ContainsFinalizer(o, finalizer) {
		return false
	}
	o.SetFinalizers(slices.DeleteFunc(slices.Clone(o.GetFinalizers()), func(f string) bool { return f == finalizer }))
	return true
}
