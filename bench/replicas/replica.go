package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/vane/vane/bench/internal/contender"
)

// patience is how long a replica may take for anything.
const patience = 3 * time.Minute

// replica is one running operator.
type replica struct {
	cmd    *exec.Cmd
	input  io.Writer
	exited chan struct{}

	mu    sync.Mutex
	lines map[string][]line // by their first word
}

// line is the rest of what the operator printed, and when that was read.
type line struct {
	text string
	at   time.Time
}

// start runs an operator until ctx ends.
func (b *benchmark) start(ctx context.Context, binary, mode, electionID string) (*replica, error) {
	r := &replica{cmd: contender.Command(ctx, binary, b.cluster.Kubeconfig), exited: make(chan struct{}), lines: map[string][]line{}}
	r.cmd.Args, r.cmd.Stderr = append(r.cmd.Args, mode, electionID, b.lease.String()), os.Stderr
	output, err := r.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if r.input, err = r.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := r.cmd.Start(); err != nil {
		return nil, err
	}
	b.running.Go(func() {
		defer close(r.exited)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			word, text, _ := strings.Cut(lines.Text(), " ")
			r.mu.Lock()
			r.lines[word] = append(r.lines[word], line{text, time.Now()})
			r.mu.Unlock()
		}
		_ = r.cmd.Wait() // Most are killed.
	})
	return r, nil
}

func (r *replica) said(word string) []line {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lines[word]
}

// await returns when the operator first said word.
func (r *replica) await(ctx context.Context, word string) (time.Time, error) {
	if err := until(ctx, func() bool { return len(r.said(word)) > 0 }, r); err != nil {
		return time.Time{}, fmt.Errorf("waiting for %q: %w", word, err)
	}
	return r.said(word)[0].at, nil
}

// until polls done, and fails if one of the replicas exits first.
func until(ctx context.Context, done func() bool, replicas ...*replica) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !done() {
		for _, r := range replicas {
			select {
			case <-r.exited:
				return fmt.Errorf("a replica has ended: %s", r.cmd.ProcessState)
			default:
			}
		}
		if err := pause(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
