package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/vane/vane/pkg/envtest"
)

// A fault's cause returns once it has been seen to take effect, and fails if it never does.
type fault struct {
	name  string
	cause func(*soak, context.Context) error
	// takes is set for a fault so slow that only long runs have it, and seldom.
	takes time.Duration
}

var faults = []fault{
	{name: "server restart", cause: (*soak).restart},
	{name: "compaction", cause: (*soak).compact},
	{name: "torn events", cause: (*soak).tear},
	{name: "cut connection", cause: (*soak).cut},
	{name: "silent connection", cause: (*soak).silence},
	{name: "429s", cause: (*soak).throttle},
	{name: "lost responses", cause: (*soak).loseResponses},
	{name: "503s", cause: (*soak).fail},
	{name: "403s", cause: (*soak).forbid},
	{name: "scale as metadata", cause: (*soak).scale},
	{name: "undecodable object", cause: (*soak).spoil},
	{name: "kept context", cause: (*soak).keepContext},
	{name: "hot loop", cause: (*soak).spin},
	{name: "rollback", cause: (*soak).rollBack},
	{name: "unserved version", cause: (*soak).unserve},
	{name: "silent watch", cause: (*soak).mute, takes: 150 * time.Second},
}

// episode is a fault, with the time that changes go on around it.
type episode struct {
	fault
	before, after time.Duration
	// noisy adds random 429s, lost responses and torn bodies, so that faults overlap.
	noisy bool
}

func (e episode) String() string {
	if e.noisy {
		return e.name + ", with noise"
	}
	return e.name
}

// plan returns the episodes of one round. The first has every fault that the run has
// time for, without noise, so that each effect has only one possible cause.
func plan(random *rand.Rand, round int, duration time.Duration) (episodes []episode) {
	for _, i := range random.Perm(len(faults)) {
		f := faults[i]
		if f.takes > 0 && (round%8 != 0 || duration < 4*f.takes) {
			continue
		}
		longest := int64(time.Second)
		if round > 0 {
			longest *= 5
		}
		episodes = append(episodes, episode{
			fault: f, noisy: round > 0 && random.IntN(2) == 0,
			before: time.Duration(random.Int64N(longest)), after: time.Duration(random.Int64N(longest)),
		})
	}
	return episodes
}

// expect returns a function that waits until the network has seen each effect again.
func (s *soak) expect(effects ...effect) func(context.Context) error {
	before := s.network.counts()
	return func(ctx context.Context) error {
		return eventually(ctx, "the fault to take effect", patience, func() error { return s.network.counts().lacks(before, effects) })
	}
}

// restart stops the API server, by force and gracefully in turn. The new one has no
// history of Widgets.
func (s *soak) restart(ctx context.Context) error {
	await := s.expect(effect{expired, "widgets"}, effect{relisted, "widgets"})
	server := s.plane.APIServer
	if s.restarts++; s.restarts%2 == 1 {
		kill(server)
	}
	// A watch that had seen etcd's last revision could resume.
	if err := errors.Join(server.Stop(), s.server.advance(ctx), server.Start()); err != nil {
		return err
	}
	return await(ctx)
}

func kill(server *envtest.APIServer) {
	usual := server.StopTimeout
	server.StopTimeout = time.Nanosecond
	_ = server.Stop() // it says that the server was killed
	server.StopTimeout = usual
}

// compact keeps the watches away while etcd moves on and drops its history.
func (s *soak) compact(ctx context.Context) error {
	await := s.expect(effect{expired, "configmaps"}, effect{relisted, "configmaps"})
	release := s.network.detainWatches()
	defer release()
	left, err := s.server.revision(ctx)
	if err != nil {
		return err
	}
	err = eventually(ctx, "etcd to move on and compact", patience, func() error {
		now, err := s.server.revision(ctx)
		if err != nil {
			return err
		}
		if now < left+30 {
			return fmt.Errorf("it has gone from revision %d only to %d", left, now)
		}
		return s.server.compact(ctx, now)
	})
	if err != nil {
		return err
	}
	release()
	return await(ctx)
}

func (s *soak) tear(ctx context.Context) error {
	await := s.expect(effect{torn, "widgets"}, effect{torn, "configmaps"}, effect{torn, "pods"}, effect{torn, "secrets"})
	defer s.network.impose(rates{tearWatch: 0.3})()
	return await(ctx)
}

func (s *soak) cut(ctx context.Context) error {
	await := s.expect(effect{what: cutOff})
	s.network.doomConnections(cutOff)
	return await(ctx)
}

func (s *soak) silence(ctx context.Context) error {
	await := s.expect(effect{what: abandoned})
	s.network.doomConnections(abandoned)
	return await(ctx)
}

func (s *soak) throttle(ctx context.Context) error {
	await := s.expect(effect{throttled, "watch"}, effect{throttled, "write"})
	defer s.network.impose(rates{throttle: 0.8, tearWatch: 0.5})()
	return errors.Join(pause(ctx, 2*time.Second), await(ctx))
}

// loseResponses lets writes succeed without the operator hearing so.
func (s *soak) loseResponses(ctx context.Context) error {
	await := s.expect(effect{lost, "POST"}, effect{lost, "PUT"}, effect{lost, "PATCH"}, effect{lost, "DELETE"})
	defer s.network.impose(rates{lose: 0.4})()
	return await(ctx)
}

// fail answers 503 to writes that the server has stored, and to the lists that would check them.
func (s *soak) fail(ctx context.Context) error {
	await := s.expect(effect{failed, "write"}, effect{repeated, "write"}, effect{failed, "list of secrets"})
	defer s.network.impose(rates{failWrite: 0.5, failList: 0.6})()
	return errors.Join(pause(ctx, 2*time.Second), await(ctx))
}

// forbid acts as a server that has just started, and whose RBAC has not synced.
func (s *soak) forbid(ctx context.Context) error {
	await := s.expect(effect{forbidden, "watch"})
	defer s.network.impose(rates{forbid: 1})()
	s.network.detainWatches()()
	if err := errors.Join(await(ctx), pause(ctx, 2*time.Second)); err != nil {
		return err
	}
	if _, err := snapshotOf(ctx, s.operator.GetCache()); err != nil {
		return fmt.Errorf("a read of a synced cache failed: %w", err)
	}
	return nil
}

// mute silences one watch on a connection that still answers pings.
func (s *soak) mute(ctx context.Context) error {
	await := s.expect(effect{abandoned, "widgets"})
	s.network.muteWatch("widgets")
	return await(ctx)
}
