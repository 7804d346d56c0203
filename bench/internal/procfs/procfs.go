// Package procfs reads a process's resident memory from Linux's /proc.
package procfs

import (
	"fmt"
	"runtime"

	"github.com/prometheus/procfs"
)

// Available reports whether Read can work on this system.
const Available = runtime.GOOS == "linux"

// Memory is in bytes.
type Memory struct {
	RSS, PeakRSS float64
	// Anonymous is the part of RSS that no file backs.
	Anonymous float64
}

// Read returns the memory of a process.
func Read(pid int) (Memory, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return Memory{}, fmt.Errorf("reading resident memory: %w", err)
	}
	s, err := p.NewStatus()
	if err != nil {
		return Memory{}, fmt.Errorf("reading resident memory: %w", err)
	}
	return Memory{RSS: float64(s.VmRSS), PeakRSS: float64(s.VmHWM), Anonymous: float64(s.RssAnon + s.RssShmem)}, nil
}
