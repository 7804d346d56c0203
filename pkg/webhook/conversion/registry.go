package conversion

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Converter converts between the versions of one kind, for types that don't
// implement conversion.Hub and conversion.Convertible themselves.
type Converter interface {
	// ConvertObject fills dst, an empty object of the wanted version, from src.
	ConvertObject(ctx context.Context, src, dst runtime.Object) error
}

// Registry holds at most one Converter per kind.
type Registry interface {
	RegisterConverter(gk schema.GroupKind, converter Converter) error
	GetConverter(gk schema.GroupKind) (Converter, bool)
}

// NewRegistry returns an empty Registry that is safe for concurrent use.
func NewRegistry() Registry {
	return &registry{converters: map[schema.GroupKind]Converter{}}
}

type registry struct {
	mu         sync.RWMutex
	converters map[schema.GroupKind]Converter
}

func (r *registry) RegisterConverter(gk schema.GroupKind, converter Converter) error {
	if converter == nil {
		return fmt.Errorf("the converter for %s is nil", gk)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, taken := r.converters[gk]; taken {
		return fmt.Errorf("%s already has a converter", gk)
	}
	r.converters[gk] = converter
	return nil
}

func (r *registry) GetConverter(gk schema.GroupKind) (Converter, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	converter, ok := r.converters[gk]
	return converter, ok
}
