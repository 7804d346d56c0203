// Package finalizer keeps a set of named clean-up steps in line with an
// object's metadata.finalizers.
package finalizer

import (
	"context"
	"fmt"
	"slices"
	"sync"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller/controllerutil"
)

// Result says which parts of an object were changed in memory, for the caller
// to write. It holds also when it comes with an error.
type Result struct {
	// Updated is whether anything outside the status changed.
	Updated bool
	// StatusUpdated is whether the status changed.
	StatusUpdated bool
}

// Finalizer cleans up after an object that is being deleted.
type Finalizer interface {
	Finalize(context.Context, client.Object) (Result, error)
}

// Registerer collects finalizers by name.
type Registerer interface {
	// Register adds f under key, which must be new.
	Register(key string, f Finalizer) error
}

// Finalizers is a set of finalizers, safe for concurrent use.
//
// Its Finalize adds each key to a live object. For an object that is being
// deleted, it runs the finalizers whose keys the object still has, in the order
// of their registration, and removes the key of each that succeeds. One that
// fails does not stop the others. It never calls the API server.
type Finalizers interface {
	Registerer
	Finalizer
}

// NewFinalizers returns an empty set.
func NewFinalizers() Finalizers { return &set{} }

type set struct {
	mu    sync.Mutex
	steps []step // only appended to, so a copy of the slice is a snapshot
}

type step struct {
	key       string
	finalizer Finalizer
}

func (s *set) Register(key string, f Finalizer) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(s.steps, func(known step) bool { return known.key == key }) {
		return fmt.Errorf("finalizer for key %q already registered", key)
	}
	s.steps = append(s.steps, step{key, f})
	return nil
}

func (s *set) Finalize(ctx context.Context, obj client.Object) (Result, error) {
	s.mu.Lock()
	steps := s.steps
	s.mu.Unlock()

	var (
		total Result
		errs  []error
	)
	for _, step := range steps {
		switch {
		case obj.GetDeletionTimestamp().IsZero():
			total.Updated = controllerutil.AddFinalizer(obj, step.key) || total.Updated
		case controllerutil.ContainsFinalizer(obj, step.key):
			result, err := step.finalizer.Finalize(ctx, obj)
			if err != nil {
				errs = append(errs, fmt.Errorf("finalizer %q failed: %w", step.key, err))
			} else {
				controllerutil.RemoveFinalizer(obj, step.key)
			}
			total.Updated = total.Updated || result.Updated || err == nil
			total.StatusUpdated = total.StatusUpdated || result.StatusUpdated
		}
	}
	return total, utilerrors.NewAggregate(errs)
}
