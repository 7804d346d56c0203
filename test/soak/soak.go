package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"go.uber.org/goleak"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/envtest"
	"github.com/vane/vane/pkg/log"
)

// patience bounds every wait. It is longer than the cache bears a silent watch.
const patience = 5 * time.Minute

// cluster is the control plane of one part of a run.
type cluster struct {
	settings
	began  time.Time
	config *rest.Config // reaches the server past the faults
	plane  *envtest.ControlPlane
	server *server
	// abort ends the run, from wherever a broken invariant is noticed.
	abort func(error)
}

func (c *cluster) logf(format string, args ...any) {
	fmt.Printf("%7s  %s\n", time.Since(c.began).Round(time.Second), fmt.Sprintf(format, args...))
}

func run(ctx context.Context, settings settings) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	c := cluster{settings: settings, began: time.Now(), abort: fail}
	c.logf("seed %d", c.seed)
	// client-go gives up on a silent connection after 45 s, which is most of a short run.
	if err := errors.Join(os.Setenv("HTTP2_READ_IDLE_TIMEOUT_SECONDS", "3"), os.Setenv("HTTP2_PING_TIMEOUT_SECONDS", "5")); err != nil {
		return err
	}
	logger := newLogger(c.verbose, fail)
	log.SetLogger(logger)
	klog.SetLogger(logger)
	before := goleak.IgnoreCurrent()
	if c.only != replicasPart {
		if err := c.host(ctx, soakOperator); err != nil {
			return err
		}
	}
	if c.only != operatorPart {
		if err := c.host(ctx, soakReplicas); err != nil {
			return err
		}
	}
	return eventually(ctx, "all goroutines to end", 30*time.Second, func() error { return goleak.Find(before) })
}

// host runs one part on a new control plane.
func (c cluster) host(ctx context.Context, part func(context.Context, cluster) error) (err error) {
	env := &envtest.Environment{
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: patience,
		ControlPlaneStopTimeout:  patience,
		CRDs:                     []*apiextensionsv1.CustomResourceDefinition{testapi.CRD(), optionalCRD()},
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: patience},
	}
	// The server's watch cache has a history of its own, and would hide compactions.
	env.ControlPlane.GetAPIServer().Configure().Set("watch-cache-sizes", "configmaps#0")
	if c.config, err = env.Start(); err != nil {
		return err
	}
	c.plane = &env.ControlPlane
	if c.server, err = newServer(c.config, c.plane.Etcd.URL); err == nil {
		err = part(ctx, c)
	}
	return errors.Join(cmp.Or(context.Cause(ctx), err), env.Stop())
}

// soak is the part of a run that has one manager.
type soak struct {
	cluster
	network  *network
	operator *operator
	changer  *changer
	restarts int
}

func soakOperator(ctx context.Context, c cluster) (err error) {
	s := &soak{cluster: c, network: newNetwork(c.seed)}
	if s.operator, err = newOperator(ctx, s.network.carry(s.config), s.abort); err != nil {
		return err
	}
	if s.changer, err = newChanger(s.config, s.settings, 5); err != nil {
		return err
	}
	s.changer.parts = s.operator.GetCache()
	if err := s.changer.populate(ctx); err != nil {
		return fmt.Errorf("creating the objects: %w", err)
	}

	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	var stopped error
	running.Go(func() {
		if stopped = s.operator.Start(ctx); ctx.Err() == nil {
			s.abort(errors.Join(errors.New("the manager stopped by itself"), stopped))
		}
	})
	err = s.torment(ctx)
	stop()
	running.Wait()
	return errors.Join(err, stopped)
}

// torment runs the faults between two measurements of the process.
func (s *soak) torment(ctx context.Context) error {
	objects, err := s.settle(ctx)
	if err != nil {
		return fmt.Errorf("before any fault: %w", err)
	}
	start := s.measure()
	s.logf("%d objects have converged; %s", objects, start)

	random := rand.New(rand.NewPCG(s.seed, 0))
	deadline, counts := time.Now().Add(s.duration), map[string]int{}
	for round := 0; time.Now().Before(deadline); round++ {
		for _, e := range plan(random, round, s.duration) {
			if round > 0 && time.Until(deadline) < e.takes {
				continue
			}
			if err := s.runEpisode(ctx, e); err != nil {
				return fmt.Errorf("%s: %w", e, err)
			}
			counts[e.name]++
		}
	}
	for _, f := range faults {
		s.logf("%4d × %s", counts[f.name], f.name)
	}
	s.logf("%d changes, %d reconciles, %d events; %s", s.changer.made, s.operator.reconciles.Load(), s.operator.events(), s.network)

	var end level
	err = eventually(ctx, "goroutines and heap to return to their level", time.Minute, func() error {
		end = s.measure()
		return end.exceeds(start)
	})
	s.logf("at the start %s; at the end %s", start, end)
	if err != nil {
		return errors.Join(err, writeProfiles())
	}
	return nil
}

// runEpisode causes one fault amid changes, and then checks everything. A check at the
// end alone would miss whatever a later relist had repaired.
func (s *soak) runEpisode(ctx context.Context, e episode) error {
	s.network.setNoisy(e.noisy)
	stopChanges := s.changer.start(ctx)
	err := pause(ctx, e.before)
	if err == nil {
		err = e.cause(s, ctx)
	}
	if err == nil {
		err = pause(ctx, e.after)
	}
	stopChanges()
	s.network.setNoisy(false)
	if err != nil {
		return err
	}
	objects, err := s.settle(ctx)
	if err == nil {
		s.logf("%-28s %d objects agree; %s", e, objects, s.measure())
	}
	return err
}

// settle waits until the cluster is as the controllers should leave it, and the cache
// and its handlers agree with the server. It returns the number of objects.
func (s *soak) settle(ctx context.Context) (objects int, err error) {
	err = eventually(ctx, "the operator to recover", patience, func() error {
		if !s.operator.resting() {
			return errors.New("it is still reconciling")
		}
		truth, err := s.server.snapshot(ctx)
		if err != nil {
			return err
		}
		cached, err := snapshotOf(ctx, s.operator.GetCache())
		if err != nil {
			return err
		}
		objects = len(truth.objects())
		return summarize(cached.differences(truth), s.operator.misheard(truth), truth.unconverged())
	})
	return objects, err
}

// eventually repeats check until it passes. It waits longer after a check that took long,
// so as not to starve what it is waiting for.
func eventually(ctx context.Context, what string, limit time.Duration, check func() error) error {
	for deadline := time.Now().Add(limit); ; {
		start := time.Now()
		err := check()
		if err == nil {
			return nil
		}
		if start.After(deadline) {
			return fmt.Errorf("waited %s for %s: %w", limit, what, err)
		}
		if err := pause(ctx, 50*time.Millisecond+time.Since(start)); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
