// Soak runs three controllers on a local cluster while objects change and things
// break, and checks after each fault that Vane has recovered: first in one manager,
// and then in replicas that divide the namespaces. README.md describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	operatorPart = "operator"
	replicasPart = "replicas"
)

type settings struct {
	duration time.Duration
	seed     uint64
	objects  int
	rate     float64
	only     string // a part, or "" for both
	verbose  bool
}

func main() {
	var s settings
	flag.DurationVar(&s.duration, "duration", 20*time.Minute, "how long to cause faults; each sort comes at least once")
	flag.Uint64Var(&s.seed, "seed", 0, "decides the changes and the faults; 0 picks one")
	flag.IntVar(&s.objects, "objects", 2000, "about how many objects to keep")
	flag.Float64Var(&s.rate, "rate", 5, "changes per second, not counting the controllers' writes")
	flag.StringVar(&s.only, "only", "", "run one part: "+operatorPart+" or "+replicasPart)
	flag.BoolVar(&s.verbose, "verbose", false, "print the operator's log")
	flag.Parse()
	if err := s.validate(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(2)
	}
	if s.seed == 0 {
		s.seed = 1 + rand.Uint64N(1_000_000)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, s)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "FAIL: %v\nTo repeat: go run -C test -race ./soak --seed %d --duration %s --objects %d --rate %g --only=%s\n",
			err, s.seed, s.duration, s.objects, s.rate, s.only)
		os.Exit(1)
	}
	fmt.Println("PASS")
}

func (s settings) validate(args []string) error {
	switch {
	case len(args) > 0:
		return fmt.Errorf("unexpected argument %q", args[0])
	case s.duration <= 0:
		return errors.New("--duration must be positive")
	case s.objects < 100:
		return errors.New("--objects must be at least 100")
	case !(s.rate >= 1 && s.rate <= 1000):
		return errors.New("--rate must be between 1 and 1000")
	case s.only != "" && s.only != operatorPart && s.only != replicasPart:
		return fmt.Errorf("--only must be %s or %s", operatorPart, replicasPart)
	}
	return nil
}
