package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/replicas/script"
)

// throughput returns the reconciles per second of n sharded replicas: all keys, over the
// time until the last replica has done its last. So an uneven division counts against them.
func (b *benchmark) throughput(ctx context.Context, n int) (float64, error) {
	defer b.running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	replicas := make([]*replica, n)
	for i := range replicas {
		var err error
		if replicas[i], err = b.start(ctx, b.binaries[contender.Vane], script.Sharded, fmt.Sprint("throughput-", n)); err != nil {
			return 0, err
		}
	}
	if err := b.settle(ctx, replicas); err != nil {
		return 0, fmt.Errorf("waiting for the replicas to divide the keys: %w", err)
	}

	var input strings.Builder
	for key := range keysOf(replicas, script.Saw) {
		input.WriteString(key + "\n")
	}
	began := time.Now()
	var sending errgroup.Group
	for _, r := range replicas {
		sending.Go(func() error {
			_, err := io.WriteString(r.input, input.String())
			return err
		})
	}
	if err := sending.Wait(); err != nil {
		return 0, err
	}
	if err := until(ctx, func() bool { return count(replicas, script.Did) >= b.objects }, replicas...); err != nil {
		return 0, err
	}
	if done := keysOf(replicas, script.Did); len(done) != b.objects || count(replicas, script.Did) != b.objects {
		return 0, fmt.Errorf("%d reconciles covered %d of %d keys", count(replicas, script.Did), len(done), b.objects)
	}
	var took time.Duration
	for _, r := range replicas {
		if lines := r.said(script.Did); len(lines) > 0 {
			first, last := lines[0].at.Sub(began), lines[len(lines)-1].at.Sub(began)
			b.progress.Printf("a replica did %d keys, from %s to %s", len(lines), first.Round(time.Millisecond), last.Round(time.Millisecond))
			took = max(took, last)
		}
	}
	return float64(b.objects) / took.Seconds(), nil
}

// settle waits until every replica has had keys, all keys have been seen, and nothing more comes.
func (b *benchmark) settle(ctx context.Context, replicas []*replica) error {
	const quiet = 3 * time.Second
	for _, r := range replicas {
		if _, err := r.await(ctx, script.Saw); err != nil {
			return err
		}
	}
	seen, since := 0, time.Now()
	return until(ctx, func() bool {
		if now := count(replicas, script.Saw); now != seen {
			seen, since = now, time.Now()
		}
		return time.Since(since) > quiet && len(keysOf(replicas, script.Saw)) == b.objects
	}, replicas...)
}

func count(replicas []*replica, word string) (n int) {
	for _, r := range replicas {
		n += len(r.said(word))
	}
	return n
}

func keysOf(replicas []*replica, word string) map[string]bool {
	keys := map[string]bool{}
	for _, r := range replicas {
		for _, l := range r.said(word) {
			keys[l.text] = true
		}
	}
	return keys
}
