package client

import (
	"fmt"

	"github.com/vane/vane/internal/hooks"
)

// checkNamespace refuses a write to a namespaced object that has no namespace. client-go lets
// a patch through, and the server's NotFound would then say that the object doesn't exist.
func (w *write) checkNamespace() error {
	// client-go refuses a create, in words of its own. Those for the other verbs are kept here, since programs match them.
	if w.Key.Namespace != "" || !w.resource.namespaced() || w.Verb == hooks.Create {
		return nil
	}
	return fmt.Errorf("%s %s %q: an empty namespace may not be set when a resource name is provided", w.Verb, w.resource.kind.Kind, w.Key.Name)
}
