package builder

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/internal/wiring"
	"github.com/vane/vane/pkg/manager"
)

// InFleet makes the controller work in every cluster of f, in place of the manager's own. For, Owns
// and Watches watch each cluster, and a key is reconciled in the cluster where it was queued. The
// contexts of the reconciler and the handlers name that cluster, so f.Client() acts in it.
//
// A raw source is started once for each cluster, so a source of the manager's cache, or a channel,
// wakes its keys in all of them. [controller.NewTypedInFleet] says what holds for the options.
func (b *TypedBuilder[request]) InFleet(f *fleet.Fleet) *TypedBuilder[request] {
	// A direct call would link the fleet's controller into every program with a builder: the
	// methods of a generic type share one table of all that they instantiate.
	interface{ join() }(fleetBuilder[request]{b, f}).join()
	return b
}

type fleetBuilder[request comparable] struct {
	builder *TypedBuilder[request]
	fleet   any // a *fleet.Fleet, whose methods the linker would keep if it saw the type here
}

func (fb fleetBuilder[request]) join() {
	f := fb.fleet.(*fleet.Fleet)
	fb.builder.inFleet = func(b TypedBuilder[request], name string, kind schema.GroupVersionKind, options controller.TypedOptions[request]) (controller.TypedController[request], error) {
		if f == nil {
			return nil, errors.New("building a controller: InFleet was given a nil fleet")
		}
		if slices.Contains(b.raw, nil) {
			return nil, errors.New("building a controller: WatchesRawSource was given a nil source")
		}
		partIn := func(c cluster.Cluster) wiring.Part[request] { return b.partIn(c, kind, options.Reconciler) }
		return controller.NewTypedInFleet(name, b.completeWith(nil, func(c manager.Runnable) {
			c.(wiring.FleetController[request]).SetParts(partIn)
		}), f, options)
	}
}
