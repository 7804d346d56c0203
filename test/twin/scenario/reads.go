package scenario

import (
	"context"
	"encoding/json"
	"os"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Read is what an operator prints about a read outside a reconcile.
type Read struct {
	Place string
	Error string // empty if it succeeded
	// Canceled says that its context had ended, as it does when the manager stops.
	Canceled bool
}

var printed sync.Map

// outside reports the outcome of a read outside a reconcile, and returns it. NotFound is an
// answer, and so a success.
func outside(ctx context.Context, place string, err error) error {
	read := Read{Place: place}
	if client.IgnoreNotFound(err) != nil {
		read.Error, read.Canceled = err.Error(), ctx.Err() != nil
	}
	if _, again := printed.LoadOrStore(read, nil); !again {
		_ = json.NewEncoder(os.Stdout).Encode(read)
	}
	return err
}
