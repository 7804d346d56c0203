package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/report"
	"github.com/vane/vane/bench/replicas/script"
)

// entrant is one column of the hand-over's table.
type entrant struct {
	title   string
	library contender.Contender
	mode    string
}

var entrants = []entrant{
	{"Vane", contender.Vane, script.Default},
	{"controller-runtime", contender.Peer, script.Cold},
	{"… with `EnableWarmup`", contender.Peer, script.Warm},
}

// times are the nanoseconds from the leader's signal to two moments of its successor.
type times struct{ elected, reconciled report.Samples }

type handOvers struct{ clean, crash times }

// handOver passes the lease down a line of replicas: by SIGTERM, and at last by SIGKILL.
func (b *benchmark) handOver(ctx context.Context, e entrant) (result handOvers, _ error) {
	defer b.running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	start := func() (*replica, error) { return b.start(ctx, b.binaries[e.library], e.mode, "handover-"+e.mode) }
	leader, err := start()
	if err != nil {
		return result, err
	}
	for round := range b.rounds + 1 {
		if _, err := leader.await(ctx, script.Wrote); err != nil {
			return result, err
		}
		standby, err := start()
		if err != nil {
			return result, err
		}
		if _, err := standby.await(ctx, script.Ready); err != nil {
			return result, err
		}
		// The stop must fall anywhere between two of the standby's looks at the Lease.
		if err := pause(ctx, rand.N(b.lease*2/15)); err != nil {
			return result, err
		}
		signal, into := syscall.SIGTERM, &result.clean
		if round == b.rounds {
			signal, into = syscall.SIGKILL, &result.crash
		}
		if err := into.measure(ctx, leader, standby, signal); err != nil {
			return result, err
		}
		leader = standby
	}
	return result, nil
}

func (t *times) measure(ctx context.Context, leader, standby *replica, signal syscall.Signal) error {
	if len(standby.said(script.Elected)) > 0 {
		return errors.New("the leader lost its lease before it was stopped; is the machine overloaded?")
	}
	began := time.Now()
	if err := leader.cmd.Process.Signal(signal); err != nil {
		return err
	}
	elected, err := standby.await(ctx, script.Elected)
	if err != nil {
		return err
	}
	reconciled, err := standby.await(ctx, script.Reconciled)
	t.elected, t.reconciled = append(t.elected, float64(elected.Sub(began))), append(t.reconciled, float64(reconciled.Sub(began)))
	return err
}
