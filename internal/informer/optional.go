package informer

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// AllowAbsence makes it no failure, until ctx ends, that the server doesn't serve the
// kind. The informer then drops its objects, keeps its handlers and indexes, and asks
// for the kind at a steady pace.
func (inf *Informer) AllowAbsence(ctx context.Context) {
	inf.optional.Add(1)
	context.AfterFunc(ctx, func() { inf.optional.Add(-1) })
	for _, s := range inf.currentShards() {
		if s.absence() != nil {
			s.reflector.Hurry()
		}
	}
}

// Optional implements reflector.Sink.
func (s *shard) Optional() bool { return s.inf.optional.Load() > 0 }

// mayLack reports whether err says that a kind is absent which is allowed to be.
func (s *shard) mayLack(err error) bool { return s.Optional() && apierrors.IsNotFound(err) }

// absence returns the error of a read if the server has last said that it doesn't
// serve the kind, and nil otherwise.
func (s *shard) absence() error {
	if err := s.health.Load().err; err != nil && apierrors.IsNotFound(err) {
		return s.explain(err)
	}
	return nil
}

// vacate empties the shard of an absent kind, which is unsynced until it is listed again.
func (s *shard) vacate(err error) {
	inf := s.inf
	inf.mu.Lock()
	defer inf.mu.Unlock()
	listed := s.health.Load().synced
	// Reads fail from here on: the objects of a version that is no longer served still exist.
	s.setHealth(false, err)
	if listed && !s.hasLeft() {
		inf.log.Load().Info("An optional kind is no longer served; its watch resumes when it is", "namespace", s.Endpoint.Namespace)
		inf.broadcast(s.store.BeginListing(true).Replace(s.store.Newest()), false)
	}
	s.store.ForgetWrites()
	s.pending = false
	inf.checkSynced()
}
