package informer

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/cache/store"
)

// AllowAbsence makes it no failure, until ctx ends, that the server doesn't serve the
// kind. The informer then drops its objects, keeps its handlers and indexes, and asks
// for the kind at a steady pace.
func (inf *Informer) AllowAbsence(ctx context.Context) {
	inf.optional.Add(1)
	context.AfterFunc(ctx, func() { inf.optional.Add(-1) })
	for _, s := range inf.Partitions() {
		if s.absence() != nil {
			s.reflector.Hurry()
		}
	}
}

// Optional implements reflector.Sink.
func (s *Partition) Optional() bool { return s.inf.optional.Load() > 0 }

// mayLack reports whether err says that a kind is absent which is allowed to be.
func (s *Partition) mayLack(err error) bool { return s.Optional() && apierrors.IsNotFound(err) }

// absence returns the error of a read if the server has last said that it doesn't
// serve the kind, and nil otherwise.
func (s *Partition) absence() error {
	if err := s.health.Load().err; err != nil && apierrors.IsNotFound(err) {
		return s.explain(err)
	}
	return nil
}

// vacate empties the partition of an absent kind, which is unsynced until it is listed again.
// Handlers hear nothing yet. A deleted CRD takes its objects first, with events, and what
// remains may well exist: the server answers the same for a version that isn't served.
func (s *Partition) vacate(err error) {
	inf := s.inf
	inf.mu.Lock()
	defer inf.mu.Unlock()
	listed := s.health.Load().synced
	s.setHealth(false, err)
	if listed && !s.hasLeft() {
		inf.log.Load().Info("An optional kind is no longer served; its watch resumes when it is", "namespace", s.Endpoint.Namespace)
		nothing := s.store.BeginListing(true)
		for _, c := range nothing.Replace(s.store.Newest()) {
			s.vacated = append(s.vacated, c.Old)
			for _, v := range inf.currentViews() {
				v.undecodable.forget(c)
			}
		}
		inf.reportSkipped(nothing.Skipped())
	}
	s.store.ForgetWrites()
	s.pending = false
	inf.checkSynced()
}

// reportSinceVacated tells handlers what has become of the objects that they knew, given
// the creates of a kind that is served again. The caller holds mu.
func (s *Partition) reportSinceVacated(creates []store.Change) {
	if len(s.vacated) == 0 {
		return
	}
	listed := make(map[types.NamespacedName]*store.Record, len(creates))
	for _, c := range creates {
		if c.New != nil {
			listed[c.New.Key()] = c.New
		}
	}
	var changes []store.Change
	for _, known := range s.vacated {
		if now := listed[known.Key()]; now == nil || !now.SameObject(known) {
			changes = append(changes, store.Change{Old: known, StateUnknown: true})
		} else if now.Version() != known.Version() {
			changes = append(changes, store.Change{Old: known, New: now})
		}
	}
	s.vacated = nil
	s.inf.broadcast(changes, false)
}

// Absent reports whether the server has last said that it doesn't serve the kind.
func (inf *Informer) Absent() bool {
	return slices.ContainsFunc(inf.Partitions(), func(s *Partition) bool { return s.absence() != nil })
}
