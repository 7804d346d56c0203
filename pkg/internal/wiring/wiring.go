// Package wiring is what a builder hands its controller beyond the public API.
package wiring

import (
	"github.com/vane/vane/internal/control/readtrack"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/reconcile"
	"github.com/vane/vane/pkg/source"
)

// Part is what a controller has in one cluster.
type Part[request comparable] struct {
	Sources    []source.TypedSource[request]
	Reconciler reconcile.TypedReconciler[request]
	// Primary, which may be nil, returns what the keys name, if that is known.
	Primary func() *readtrack.Primary[request]
}

// FleetController is a controller that runs in the clusters of a fleet.
type FleetController[request comparable] interface {
	// SetParts is called before the start. partIn is called for each cluster, and once more on a standby.
	SetParts(partIn func(cluster.Cluster) Part[request])
}
