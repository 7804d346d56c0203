// Package meter is the part of an operator that answers the benchmark, and
// measures its own process. It imports neither library.
package meter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"

	"github.com/vane/vane/bench/internal/procfs"
	"github.com/vane/vane/bench/internal/protocol"
)

// Meter is an operator's end of the protocol.
type Meter struct {
	Settings protocol.Settings

	requests *json.Decoder
	replies  *json.Encoder

	// baseline and goroutines are those before the first request.
	baseline   usage
	goroutines int
	cpuProfile *os.File
}

// Handler does the operations that depend on the operator.
type Handler func(context.Context, protocol.Request) (float64, error)

// New reads the settings.
func New(in io.Reader, out io.Writer) (*Meter, error) {
	m := &Meter{requests: json.NewDecoder(in), replies: json.NewEncoder(out)}
	if err := m.requests.Decode(&m.Settings); err != nil {
		return nil, fmt.Errorf("reading the settings: %w", err)
	}
	if m.Settings.Profiled {
		runtime.MemProfileRate = 64 << 10
	}
	return m, nil
}

// Serve answers requests until its input ends. Memory that is in use before it is not counted.
func (m *Meter) Serve(operator Handler) error {
	m.baseline, m.goroutines = measureUsage(), runtime.NumGoroutine()
	resetPeakRSS()
	for {
		var req protocol.Request
		if err := m.requests.Decode(&req); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading a request: %w", err)
		}
		value, err := m.do(req, operator)
		reply := protocol.Reply{Value: value}
		if err != nil {
			reply.Error = err.Error()
		}
		if err := m.replies.Encode(reply); err != nil {
			return err
		}
	}
}

// HeapGrowth returns what the live heap had grown by at the last collection.
func (m *Meter) HeapGrowth() float64 { return liveHeap() - m.baseline.heap }

func (m *Meter) do(req protocol.Request, operator Handler) (float64, error) {
	switch req.Op {
	case protocol.CPU:
		return float64(CPUTime()), nil
	case protocol.PeakRSS:
		return m.baseline.peakGrowth()
	case protocol.Memory:
		return m.baseline.growth(), nil
	case protocol.Heap:
		return measureUsage().heap - m.baseline.heap, nil
	case protocol.Stacks:
		return measureUsage().stacks - m.baseline.stacks, nil
	case protocol.Resident:
		return m.baseline.residentGrowth()
	case protocol.Goroutines:
		return float64(runtime.NumGoroutine() - m.goroutines), nil
	case protocol.Connections:
		sockets, err := procfs.Sockets()
		return float64(sockets), err
	case protocol.StartCPUProfile:
		var err error
		if m.cpuProfile, err = os.Create(req.Path); err != nil {
			return 0, err
		}
		return 0, pprof.StartCPUProfile(m.cpuProfile)
	case protocol.StopCPUProfile:
		pprof.StopCPUProfile()
		return 0, m.cpuProfile.Close()
	case protocol.HeapProfile:
		f, err := os.Create(req.Path)
		if err != nil {
			return 0, err
		}
		runtime.GC()
		return 0, errors.Join(pprof.WriteHeapProfile(f), f.Close())
	}
	return operator(context.Background(), req)
}
