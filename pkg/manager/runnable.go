package manager

import (
	"context"

	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/webhook"
)

// Runnable is a component that a manager runs.
//
// If it also has a method Warmup(context.Context) error, the manager calls that
// on every replica once the caches are ready, without waiting for the election.
// Start may be called while Warmup still runs.
type Runnable interface {
	// Start runs until ctx ends or the work is over, and returns only when
	// nothing of it runs any more. An error stops the manager.
	Start(ctx context.Context) error
}

// RunnableFunc is a function that is a Runnable. It runs on the leader only.
type RunnableFunc func(context.Context) error

// Start calls r.
func (r RunnableFunc) Start(ctx context.Context) error { return r(ctx) }

// LeaderElectionRunnable lets a Runnable say where it runs. One without this
// method runs on the leader only.
type LeaderElectionRunnable interface {
	// NeedLeaderElection returns false to run on every replica.
	NeedLeaderElection() bool
}

type warmer interface {
	Warmup(ctx context.Context) error
}

// A phase is a set of runnables that start together.
type phase int

// The phases, in the order in which they start. Servers and webhooks come
// before caches because a list may need this process's conversion webhook,
// which the API server reaches only once the probes pass.
const (
	servers phase = iota
	webhooks
	caches
	replicaWork
	leaderWork
	unmanagedWork // controllers that others have started, and that have joined the term
	phaseCount
)

func (p phase) String() string {
	return [phaseCount]string{"servers", "webhooks", "caches", "runnables of every replica", "runnables of the leader", "unmanaged controllers"}[p]
}

func phaseOf(r Runnable) phase {
	if _, ok := r.(webhook.Server); ok {
		return webhooks // The API server calls any replica, so the server has no say.
	}
	elect, says := r.(LeaderElectionRunnable)
	if says && elect.NeedLeaderElection() {
		return leaderWork
	}
	if cacheOf(r) != nil {
		return caches
	}
	if _, ok := r.(*Server); ok {
		return servers
	}
	if says {
		return replicaWork
	}
	return leaderWork
}

// cacheOf returns the cache that starting r fills, or nil.
func cacheOf(r Runnable) cache.Cache {
	switch r := r.(type) {
	case interface{ GetCache() cache.Cache }:
		return r.GetCache()
	case cache.Cache:
		return r
	}
	return nil
}
