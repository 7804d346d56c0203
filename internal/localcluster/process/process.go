// Package process runs child processes that do not outlive their parent,
// however the parent ends.
package process

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"
)

// A Process is a running command together with the processes that it starts.
// The terminal's Ctrl-C does not reach it, so its parent decides when it stops.
//
// It has ended when all of them have. Those that outlive the command, as the
// program behind `make run` may, are asked to stop and then killed.
type Process struct {
	cmd       *exec.Cmd
	signalled atomic.Bool
	done      chan struct{}
	err       error // set before done is closed
}

// Start starts cmd. If this process dies first, cmd is killed and, on Unix,
// the scratch directories are removed.
func Start(cmd *exec.Cmd, scratch ...string) (*Process, error) {
	cmd.WaitDelay = cmp.Or(cmd.WaitDelay, time.Second) // a grandchild may hold the output open
	endGroup, err := startGroup(cmd, scratch)
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.err = cmd.Wait()
		if !p.signalled.Load() { // many programs take a second signal as an order to exit uncleanly
			signalGroup(cmd.Process, syscall.SIGTERM)
		}
		endGroup()
	}()
	return p, nil
}

// abandon ends a command that has started, but could not be tied to this process.
func abandon(cmd *exec.Cmd, cause error) error {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	return fmt.Errorf("tie %s to the life of this process: %w", cmd.Path, cause)
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end, and returns what exec.Cmd.Wait would.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Signal sends sig to the process and its children. Windows has no signals, so
// there any signal kills.
func (p *Process) Signal(sig os.Signal) {
	select {
	case <-p.done: // its ID may belong to another process by now
	default:
		p.signalled.Store(true)
		signalGroup(p.cmd.Process, sig)
	}
}

// Kill ends the process at once, and waits for it.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.done
}

// Stop asks the process to end, and kills it when that takes longer than
// timeout. Either way it has ended when Stop returns. A nil Process is stopped.
func (p *Process) Stop(timeout time.Duration) error {
	if p == nil {
		return nil
	}
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
		return nil
	case <-time.After(timeout):
		p.Kill()
		return fmt.Errorf("%s did not stop within %s and was killed", filepath.Base(p.cmd.Path), timeout)
	}
}
