// Package procfs reads a process's resident memory and sockets from Linux's /proc.
package procfs

import (
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/prometheus/procfs"
)

// Available reports whether this package can work on this system.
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

// ResetPeak makes a process's peak its present RSS.
func ResetPeak(pid int) error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0)
}

// Sockets returns how many sockets this process has open.
func Sockets() (int, error) {
	p, err := procfs.Self()
	if err != nil {
		return 0, fmt.Errorf("counting sockets: %w", err)
	}
	targets, err := p.FileDescriptorTargets()
	if err != nil {
		return 0, fmt.Errorf("counting sockets: %w", err)
	}
	sockets := 0
	for _, target := range targets {
		if strings.HasPrefix(target, "socket:") {
			sockets++
		}
	}
	return sockets, nil
}
