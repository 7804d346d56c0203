// The operator that the benchmark measures. It is written for controller-runtime,
// and becomes Vane's contender by a change of its import prefix alone.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"

	"github.com/vane/vane/bench/internal/protocol"
)

func main() {
	if err := serve(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		os.Exit(1)
	}
}

// serve answers requests until its input ends.
func serve(in io.Reader, out io.Writer) error {
	var settings protocol.Settings
	requests, replies := json.NewDecoder(in), json.NewEncoder(out)
	if err := requests.Decode(&settings); err != nil {
		return fmt.Errorf("reading the settings: %w", err)
	}
	if settings.Profiled {
		runtime.MemProfileRate = 64 << 10
	}
	o, err := newOperator(settings)
	if err != nil {
		return err
	}
	o.baseline = measureUsage()
	resetPeakRSS()
	for {
		var req protocol.Request
		if err := requests.Decode(&req); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading a request: %w", err)
		}
		var reply protocol.Reply
		if reply.Value, err = o.do(context.Background(), req); err != nil {
			reply.Error = err.Error()
		}
		if err := replies.Encode(reply); err != nil {
			return err
		}
	}
}

func (o *operator) do(ctx context.Context, req protocol.Request) (float64, error) {
	switch req.Op {
	case protocol.Start:
		return o.start(ctx)
	case protocol.PeakRSS:
		return o.baseline.peakGrowth()
	case protocol.Memory:
		return o.baseline.growth(), nil
	case protocol.Resident:
		return o.baseline.residentGrowth()
	case protocol.Await:
		err := o.progress.await(req.Count)
		return float64(cpuTime()), err
	case protocol.Digest:
		return o.digest(ctx)
	case protocol.GetRandom:
		return o.timeGets(ctx, o.settings.Keys)
	case protocol.GetOne:
		return o.timeGets(ctx, o.settings.Keys[:1])
	case protocol.ListByLabel:
		return o.timeListsByLabel(ctx, req.Selections)
	case protocol.ListAll:
		return cpuPerCall(func() error { return o.list(ctx, len(o.settings.Keys)) })
	case protocol.Queue:
		return timeQueue(), nil
	case protocol.Cut:
		return 0, o.tap.cut()
	case protocol.Relist:
		return o.relist(req.Count)
	case protocol.StartCPUProfile:
		var err error
		if o.cpuProfile, err = os.Create(req.Path); err != nil {
			return 0, err
		}
		return 0, pprof.StartCPUProfile(o.cpuProfile)
	case protocol.StopCPUProfile:
		pprof.StopCPUProfile()
		return 0, o.cpuProfile.Close()
	case protocol.HeapProfile:
		f, err := os.Create(req.Path)
		if err != nil {
			return 0, err
		}
		runtime.GC()
		return 0, errors.Join(pprof.WriteHeapProfile(f), f.Close())
	}
	return 0, fmt.Errorf("unknown operation %q", req.Op)
}
