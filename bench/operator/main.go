// The operator that the benchmark measures. It is written for controller-runtime,
// and becomes Vane's contender by a change of its import prefix alone.
package main

import (
	"context"
	"fmt"
	"os"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vane/vane/bench/internal/meter"
	"github.com/vane/vane/bench/internal/protocol"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		os.Exit(1)
	}
}

func run() error {
	m, err := meter.New(os.Stdin, os.Stdout)
	if err != nil {
		return err
	}
	o, err := newOperator(m)
	if err != nil {
		return err
	}
	return m.Serve(o.do)
}

func (o *operator) do(ctx context.Context, req protocol.Request) (float64, error) {
	switch req.Op {
	case protocol.Start:
		return o.start(ctx)
	case protocol.Await:
		err := o.progress.Await(req.Count)
		return float64(meter.CPUTime()), err
	case protocol.Digest:
		return o.digest(ctx)
	case protocol.GetRandom:
		return o.timeGets(ctx, o.settings.Keys)
	case protocol.GetOne:
		return o.timeGets(ctx, o.settings.Keys[:1])
	case protocol.ListByLabel:
		return o.timeListsByLabel(ctx, req.Selections)
	case protocol.ListAll:
		return meter.CPUPerCall(func() error { return o.list(ctx, len(o.settings.Keys)) })
	case protocol.IndexTypes:
		return 0, o.indexTypes(ctx)
	case protocol.ListInNamespace:
		return o.timeListsInNamespace(ctx, req.Query, req.Count)
	case protocol.ListFirst:
		return meter.CPUPerCall(func() error { return o.list(ctx, 1, client.Limit(1)) })
	case protocol.ListPages:
		return meter.CPUPerCall(func() error { return o.listPages(ctx, req.Count) })
	case protocol.Queue:
		return timeQueue(req.Count), nil
	case protocol.ControllerQueue:
		return timeControllerQueue(ctx, req.Count)
	case protocol.Cut:
		return 0, o.tap.cut()
	case protocol.Relist:
		return o.relist(req.Count)
	}
	return 0, fmt.Errorf("unknown operation %q", req.Op)
}
