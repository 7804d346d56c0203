package conversion

import (
	"context"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/pkg/client"
)

// SpokeConverter converts one version of a kind to and from its hub.
type SpokeConverter[hubObject runtime.Object] interface {
	// GetSpoke returns an object of that version.
	GetSpoke() runtime.Object
	ConvertHubToSpoke(ctx context.Context, hub hubObject, spoke runtime.Object) error
	ConvertSpokeToHub(ctx context.Context, spoke runtime.Object, hub hubObject) error
}

// NewSpokeConverter makes a SpokeConverter of two functions, each of which fills dst from src.
func NewSpokeConverter[hubObject, spokeObject client.Object](
	spoke spokeObject,
	fromHub func(ctx context.Context, src hubObject, dst spokeObject) error,
	toHub func(ctx context.Context, src spokeObject, dst hubObject) error,
) SpokeConverter[hubObject] {
	return spokeFuncs[hubObject, spokeObject]{example: spoke, fromHub: fromHub, toHub: toHub}
}

type spokeFuncs[H, S runtime.Object] struct {
	example S
	fromHub func(context.Context, H, S) error
	toHub   func(context.Context, S, H) error
}

func (f spokeFuncs[H, S]) GetSpoke() runtime.Object { return f.example }

func (f spokeFuncs[H, S]) ConvertHubToSpoke(ctx context.Context, hub H, spoke runtime.Object) error {
	dst, ok := spoke.(S)
	if !ok {
		return fmt.Errorf("the converter for %T was given a %T", f.example, spoke)
	}
	return f.fromHub(ctx, hub, dst)
}

func (f spokeFuncs[H, S]) ConvertSpokeToHub(ctx context.Context, spoke runtime.Object, hub H) error {
	src, ok := spoke.(S)
	if !ok {
		return fmt.Errorf("the converter for %T was given a %T", f.example, spoke)
	}
	return f.toHub(ctx, src, hub)
}

// NewHubSpokeConverter returns what the webhook builder's WithConverter takes. The
// result fails unless spokes cover each other version of hub's kind in the scheme once.
func NewHubSpokeConverter[hubObject runtime.Object](hub hubObject, spokes ...SpokeConverter[hubObject]) func(scheme *runtime.Scheme) (Converter, error) {
	return func(scheme *runtime.Scheme) (Converter, error) {
		gvks, _, err := scheme.ObjectKinds(hub)
		if err != nil {
			return nil, fmt.Errorf("finding the kind of the hub %T: %w", hub, err)
		}
		kind := gvks[0].GroupKind()
		c := &hubConverter[hubObject]{
			hubType: reflect.TypeOf(hub),
			spokes:  map[reflect.Type]SpokeConverter[hubObject]{},
		}

		versions := versionsOf(scheme, kind)
		wanted := map[reflect.Type]bool{}
		for _, v := range versions {
			wanted[reflect.PointerTo(v.goType)] = true
		}
		delete(wanted, c.hubType)
		for _, spoke := range spokes {
			goType := reflect.TypeOf(spoke.GetSpoke())
			if !wanted[goType] {
				return nil, fmt.Errorf("%v is not one of the scheme's versions of %s besides the hub", goType, kind)
			}
			if c.spokes[goType] != nil {
				return nil, fmt.Errorf("%v has two spoke converters", goType)
			}
			c.spokes[goType] = spoke
		}
		for _, v := range versions {
			if goType := reflect.PointerTo(v.goType); wanted[goType] && c.spokes[goType] == nil {
				return nil, fmt.Errorf("version %s of %s has no spoke converter", v.name, kind)
			}
		}
		return c, nil
	}
}

type hubConverter[H runtime.Object] struct {
	hubType reflect.Type
	spokes  map[reflect.Type]SpokeConverter[H]
}

func (c *hubConverter[H]) ConvertObject(ctx context.Context, src, dst runtime.Object) error {
	srcType, dstType := reflect.TypeOf(src), reflect.TypeOf(dst)
	from, to := c.spokes[srcType], c.spokes[dstType]
	switch {
	case srcType == c.hubType && to != nil:
		return to.ConvertHubToSpoke(ctx, src.(H), dst)
	case from != nil && dstType == c.hubType:
		return from.ConvertSpokeToHub(ctx, src, dst.(H))
	case from != nil && to != nil:
		hub := reflect.New(c.hubType.Elem()).Interface().(H)
		if err := from.ConvertSpokeToHub(ctx, src, hub); err != nil {
			return err
		}
		return to.ConvertHubToSpoke(ctx, hub, dst)
	}
	return fmt.Errorf("no conversion from %T to %T is known", src, dst)
}
