// Package process runs child processes that do not outlive their parent,
// however the parent ends.
package process

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// A Process is a running command together with the processes that it starts.
// The terminal's Ctrl-C does not reach it, so its parent decides when it stops.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // set before done is closed
}

// Start starts cmd. If this process dies first, cmd is killed and, on Unix,
// the scratch directories are removed.
func Start(cmd *exec.Cmd, scratch ...string) (*Process, error) {
	detach(cmd)
	cmd.WaitDelay = time.Second // a grandchild may hold the output open
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	release, err := tether(cmd.Process, scratch)
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, fmt.Errorf("tie %s to the life of this process: %w", cmd.Path, err)
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.err = cmd.Wait()
		release()
	}()
	return p, nil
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
