// The benchmark of replicas times the hand-over between real processes, on Vane and on
// controller-runtime, and what four sharded replicas do against one. bench/README.md has
// the method and the figures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/go-logr/logr"

	"github.com/vane/vane/bench/internal/cluster"
	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/protocol"
	"github.com/vane/vane/bench/internal/report"
	vanelog "github.com/vane/vane/pkg/log"
)

// region names the marks in both pages.
const region = "replicas"

type options struct {
	objects, rounds int
	lease           time.Duration
	pages           report.Pages
}

type benchmark struct {
	options
	progress *log.Logger
	cluster  *cluster.Cluster
	binaries map[contender.Contender]string
	running  sync.WaitGroup // the replicas
}

func main() {
	vanelog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	if stop(); err != nil && !errors.Is(err, flag.ErrHelp) {
		log.Fatal(err)
	}
}

func parseOptions(args []string, stderr io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("replicas", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.IntVar(&o.objects, "objects", 10_000, "the number of Pods")
	flags.IntVar(&o.rounds, "rounds", 5, "the number of clean hand-overs of each contender")
	flags.DurationVar(&o.lease, "lease", 15*time.Second, "the LeaseDuration; the other timings keep their proportions")
	flags.StringVar((*string)(&o.pages), "publish", "", report.PublishUsage)
	switch err := flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.objects < 100 || o.rounds < 1 || o.lease < time.Second:
		return o, errors.New("the least that can be measured is --objects 100 --rounds 1 --lease 1s")
	case o.pages != "":
		return o, errors.Join(o.pages.Overview(region).Check(), o.pages.Scorecard(region).Check()) // A long run must not find out at its end.
	}
	return o, nil
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	b := &benchmark{progress: log.New(stderr, "", log.Ltime), binaries: map[contender.Contender]string{}}
	if b.options, err = parseOptions(args, stderr); err != nil {
		return err
	}
	b.progress.Print("building the operators")
	for _, c := range []contender.Contender{contender.Vane, contender.Peer} {
		if b.binaries[c], err = c.Build(ctx, "replicas/operator"); err != nil {
			return err
		}
	}
	peerVersion, err := contender.PeerVersion(ctx)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "vane-bench-replicas-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b.progress.Print("loading the server")
	if b.cluster, err = cluster.Start(ctx, dir, cluster.Contents{Resources: []string{protocol.Pods}, Objects: b.objects, Seed: 1}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.cluster.Close()) }()

	f := figures{options: b.options, setting: fmt.Sprintf("Kubernetes %s and controller-runtime %s, with the server and all replicas on %d cores (%s/%s)",
		b.cluster.Version, peerVersion, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)}
	for _, e := range entrants {
		b.progress.Print("handing over: ", e.title)
		result, err := b.handOver(ctx, e)
		if err != nil {
			return fmt.Errorf("handing over: %s: %w", e.title, err)
		}
		f.handOvers = append(f.handOvers, result)
	}
	b.progress.Print("sharding")
	if f.one, err = b.throughput(ctx, 1); err != nil {
		return fmt.Errorf("one replica: %w", err)
	}
	if f.four, err = b.throughput(ctx, 4); err != nil {
		return fmt.Errorf("four replicas: %w", err)
	}
	if _, err := io.WriteString(stdout, f.overview()+"\n"+f.markdown()); err != nil || f.pages == "" {
		return err
	}
	return errors.Join(f.pages.Overview(region).Fill(f.overview()), f.pages.Scorecard(region).Fill(f.markdown()))
}
