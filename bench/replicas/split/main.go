// The benchmark of split caches runs replicas with ShardByNamespace as processes, and measures what
// they hold and receive. bench/README.md has the method and the figures.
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
const region = "split"

type options struct {
	objects, namespaces int
	lease               time.Duration
	compare             bool
	pages               report.Pages
}

// updates returns how many Pods a stream changes.
func (o options) updates() int { return min(o.objects, mostUpdates) }

type benchmark struct {
	options
	progress    *log.Logger
	dir, binary string
	cluster     *cluster.Cluster
	pods        *cluster.Population
	deployments int // so far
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
	flags := flag.NewFlagSet("split", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.IntVar(&o.objects, "objects", 100_000, "the number of Pods")
	flags.IntVar(&o.namespaces, "namespaces", 1000, "the number of namespaces that they are in")
	flags.DurationVar(&o.lease, "lease", 15*time.Second, "the LeaseDuration; the other timings keep their proportions")
	flags.BoolVar(&o.compare, "compare", true, "also run without the server's feature gate, and without ShardByNamespace")
	flags.StringVar((*string)(&o.pages), "publish", "", report.PublishUsage)
	switch err := flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.namespaces < 40 || o.objects/10 < o.namespaces || o.lease < time.Second: // a tenth of the Pods are workloads by themselves
		return o, errors.New("the least that can be measured is --namespaces 40 --lease 1s, with ten objects for each namespace")
	case o.pages != "":
		return o, errors.Join(o.pages.Overview(region).Check(), o.pages.Scorecard(region).Check()) // A long run must not find out at its end.
	}
	return o, nil
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	b := &benchmark{progress: log.New(stderr, "", log.Ltime)}
	if b.options, err = parseOptions(args, stderr); err != nil {
		return err
	}
	b.progress.Print("building the operator")
	if b.binary, err = contender.Vane.Build(ctx, "replicas/split/operator"); err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp("", "vane-bench-split-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	b.progress.Print("loading the server")
	contents := cluster.Contents{Resources: []string{protocol.Pods}, Objects: b.objects, Tenants: b.namespaces, Seed: 1}
	if b.cluster, err = cluster.Start(ctx, b.dir, contents, "ShardedListAndWatch=true"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.cluster.Close()) }()
	if b.pods, err = b.cluster.Population(ctx, protocol.Pods); err != nil {
		return err
	}
	f, err := b.measureAll(ctx)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(stdout, f.overview()+"\n"+f.markdown()); err != nil || f.pages == "" {
		return err
	}
	return errors.Join(f.pages.Overview(region).Fill(f.overview()), f.pages.Scorecard(region).Fill(f.markdown()))
}

func (b *benchmark) measureAll(ctx context.Context) (*figures, error) {
	f := &figures{
		options: b.options,
		setting: fmt.Sprintf("of %s each as stored, on Kubernetes %s, with the server and all replicas on %d cores (%s/%s)",
			report.Bytes.Format(b.pods.MeanSize()), b.cluster.Version, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH),
		one:  column{title: "1", replicas: 1, shardByNamespace: true},
		four: column{title: "4", replicas: 4, shardByNamespace: true},
		// Each replica that goes is one of eight.
		eight:   column{title: "8", replicas: 8, shardByNamespace: true, moves: []move{followerCrash, join, leaderCrash, join, cleanStop}},
		ungated: column{title: "8, no gate", replicas: 8, shardByNamespace: true, moves: []move{followerCrash, join}},
		whole:   column{title: "8, only `Sharded`", replicas: 8, moves: []move{followerCrash, join}},
	}
	measure := func(columns ...*column) error {
		for _, c := range columns {
			if err := b.measure(ctx, c); err != nil {
				return err
			}
		}
		return nil
	}
	if err := measure(&f.one, &f.four, &f.eight); err != nil || !b.compare {
		return f, err
	}
	b.progress.Print("restarting the server without the gate")
	if err := b.pods.RestartServer(ctx); err != nil {
		return nil, err
	}
	return f, measure(&f.ungated, &f.whole)
}
