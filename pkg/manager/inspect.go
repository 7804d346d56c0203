package manager

import (
	"cmp"
	"fmt"
	"os"
)

const inspectVariable = "VANE_INSPECT"

// addInspector binds the inspector's address, if there is one, and sets m.inspector.
func (m *manager) addInspector() error {
	address := cmp.Or(m.opts.InspectBindAddress, os.Getenv(inspectVariable))
	if address == "" || address == "0" {
		return nil
	}
	return fmt.Errorf("this build has no inspector to serve on %s", address)
}
