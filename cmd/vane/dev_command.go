package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/vane/vane/cmd/vane/internal/gorun"
	"github.com/vane/vane/internal/localcluster/process"
)

// stopLimit is how long a command that vane dev stops may take before it is killed.
const stopLimit = 10 * time.Second

// A child is one run of the user's command.
type child struct {
	cmd  *exec.Cmd
	dir  string // for what the go command writes
	tail process.Tail

	group *process.Process // nil if it shares our terminal
	done  chan struct{}
	err   error // set before done is closed
}

// newChild gets the command ready to start. If that is `go run`, it builds the program.
func newChild(ctx context.Context, command []string, scratch string, console console) (*child, error) {
	dir, err := os.MkdirTemp(scratch, "run-")
	if err != nil {
		return nil, err
	}
	if run, ok := gorun.Parse(command); ok {
		program, err := build(ctx, run, dir, console)
		if err != nil {
			_ = os.RemoveAll(dir)
			return nil, err
		}
		command = append([]string{program}, run.Args...)
	}
	c := &child{cmd: exec.Command(command[0], command[1:]...), dir: dir, done: make(chan struct{})}
	c.cmd.Env, c.cmd.Stdout, c.cmd.Stderr = os.Environ(), console.out, console.err
	return c, nil
}

// askGo returns what the go command prints, which is nothing if it fails or is not installed.
func askGo(ctx context.Context, args ...string) string {
	output, _ := exec.CommandContext(ctx, "go", args...).Output()
	return strings.TrimSpace(string(output))
}

// goTempIn moves the go command's temporary files, which a signal would leave behind, to dir.
func goTempIn(dir string) string { return "GOTMPDIR=" + dir }

func build(ctx context.Context, run gorun.Command, dir string, console console) (program string, err error) {
	out := filepath.Join(dir, "bin")
	if err := os.Mkdir(out, 0o700); err != nil {
		return "", err
	}
	console.say("building")
	line := run.Build(out)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), goTempIn(dir)), console.err, console.err
	p, err := process.Start(cmd)
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, p.Kill)()
	if p.Wait() != nil {
		return "", errors.New("the build failed")
	}
	programs, err := os.ReadDir(out)
	if err != nil {
		return "", err
	}
	if len(programs) != 1 {
		return "", fmt.Errorf("go run needs one main package, and was given %d", len(programs))
	}
	return filepath.Join(out, programs[0].Name()), nil
}

// keepTail has c.tail keep the end of the command's standard error.
func (c *child) keepTail() {
	c.cmd.Stderr = c.tail.Tee(c.cmd.Stderr)
	c.cmd.WaitDelay = stopLimit // what the command has started may log while it stops
}

// start adds variables to the command's environment, and starts it unless ctx has ended.
func (c *child) start(ctx context.Context, variables []string) (err error) {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	c.cmd.Env = append(c.cmd.Env, variables...)
	wait := c.cmd.Wait
	if input, isFile := c.cmd.Stdin.(*os.File); isFile && term.IsTerminal(int(input.Fd())) {
		err = c.cmd.Start() // to read the terminal, it must stay in our process group
	} else if c.group, err = process.Start(c.cmd); err == nil {
		wait = c.group.Wait
	}
	if err != nil {
		return err
	}
	go func() {
		defer close(c.done)
		c.err = wait()
	}()
	return nil
}

// ended is closed when the command has ended. That of a nil child never is.
func (c *child) ended() <-chan struct{} {
	if c == nil {
		return nil
	}
	return c.done
}

func (c *child) wait() error {
	<-c.done
	return c.err
}

// forward sees that the command gets a signal exactly once: operators take a
// second one as an order to exit uncleanly.
func (c *child) forward(sig os.Signal) {
	switch {
	case c.group != nil:
		c.group.Signal(sig)
	case sig != os.Interrupt: // which the terminal has sent it
		_ = c.cmd.Process.Signal(sig) // fails only if it has ended
	}
}

// stop ends the command as Kubernetes would, and waits. A nil child is stopped.
// A signal from the user cuts the wait short.
func (c *child) stop(console console) {
	if c == nil {
		return
	}
	impatient, cancel := signal.NotifyContext(context.Background(), stopSignals...)
	defer cancel()
	c.forward(syscall.SIGTERM)
	select {
	case <-c.done:
	case <-impatient.Done():
	case <-time.After(stopLimit):
		console.say("the command did not stop within %s, and is killed", stopLimit)
	}
	c.forward(os.Kill)
	<-c.done
	_ = os.RemoveAll(c.dir)
}

// statusOf gives a failed command's status as a shell would.
func statusOf(err error) error {
	failure, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	if status, ok := failure.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitStatus(128 + int(status.Signal()))
	}
	return exitStatus(failure.ExitCode())
}
