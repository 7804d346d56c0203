package twin

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/test/twin/scenario"
)

const (
	// restartDelay is the time from the end of a process to the start of the next.
	restartDelay = 250 * time.Millisecond
	// gracePeriod is how long a process may take to stop before it is killed.
	gracePeriod = 5 * time.Second
)

// pod keeps an operator's process running, as a kubelet does.
type pod struct {
	command    []string
	kubeconfig string
	log        *os.File

	mu      sync.Mutex
	current *process
	reads   []scenario.Read
}

type process struct {
	*exec.Cmd
	stdin    io.Closer
	stopping bool
	// canceled are the failed reads whose contexts had ended. They count only while the
	// process lives, since a manager that stops ends all contexts.
	canceled []scenario.Read
}

func (p *pod) run(ctx context.Context) error {
	for {
		if err := p.runOnce(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		if !backoff.Sleep(ctx, restartDelay) {
			return nil
		}
	}
}

// runOnce fails only if the process can't be started, or prints what isn't a read.
func (p *pod) runOnce(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, p.command[0], p.command[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+p.kubeconfig), p.log
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	started := &process{Cmd: cmd, stdin: stdin}
	p.setCurrent(started)
	defer p.setCurrent(nil)

	var err error
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		var read scenario.Read
		err = errors.Join(err, json.Unmarshal(lines.Bytes(), &read))
		p.note(started, read)
	}
	fmt.Fprintln(p.log, "the process has ended:", cmd.Wait())
	return err
}

func (p *pod) setCurrent(current *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current = current
}

func (p *pod) note(from *process, read scenario.Read) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case from.stopping:
	case read.Canceled:
		from.canceled = append(from.canceled, read)
	default:
		p.reads = append(p.reads, read)
	}
}

func (p *pod) readsSoFar() (reads []scenario.Read) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil {
		reads = append(reads, p.current.canceled...)
	}
	return append(reads, p.reads...)
}

// end kills the process, or asks it to stop. It reports whether there was one.
func (p *pod) end(how kind) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	victim := p.current
	if victim == nil {
		return false
	}
	victim.stopping = true
	kill := func() { _ = victim.Process.Kill() }
	if how == crash {
		kill()
	} else {
		_ = victim.stdin.Close()
		time.AfterFunc(gracePeriod, kill)
	}
	return true
}
