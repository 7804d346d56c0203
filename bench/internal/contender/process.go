package contender

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/vane/vane/bench/internal/protocol"
)

// Command returns the command that runs binary against the cluster of the given
// kubeconfig, with the Go runtime's default settings.
func Command(ctx context.Context, binary, kubeconfig string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return name == "GOGC" || name == "GOMEMLIMIT" || name == "VANE_INSPECT"
	})
	cmd.Env = append(cmd.Env, "KUBECONFIG="+kubeconfig)
	return cmd
}

// Process is a running operator. It is not safe for concurrent use.
type Process struct {
	Contender

	cmd      *exec.Cmd
	requests *json.Encoder
	replies  *json.Decoder
	log      bytes.Buffer // may be read only after Stop
}

// Run starts the operator that Build made for c. It does nothing until it is asked.
func (c Contender) Run(ctx context.Context, binary, kubeconfig string, settings protocol.Settings) (*Process, error) {
	p := &Process{Contender: c, cmd: Command(ctx, binary, kubeconfig)}
	p.cmd.Stderr = &p.log
	if settings.Inspected {
		p.cmd.Env = append(p.cmd.Env, "VANE_INSPECT=127.0.0.1:0")
	}
	in, err := p.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.requests, p.replies = json.NewEncoder(in), json.NewDecoder(out)
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	settings.StripManagedFields, settings.Uncached, settings.ServerSideApply = c.Lossy, c.uncached, c.applies
	if err := p.requests.Encode(settings); err != nil {
		return nil, p.Abort("settings", err.Error())
	}
	return p, nil
}

// Ask has the operator do one thing. After an error the process is gone.
func (p *Process) Ask(req protocol.Request) (float64, error) {
	var reply protocol.Reply
	err := p.requests.Encode(req)
	if err == nil {
		err = p.replies.Decode(&reply)
	}
	if err != nil {
		reply.Error = "the operator ended: " + err.Error()
	}
	if reply.Error != "" {
		return 0, p.Abort(string(req.Op), reply.Error)
	}
	return reply.Value, nil
}

// Abort ends the process, and returns an error with the end of its log.
func (p *Process) Abort(step, cause string) error {
	p.Stop()
	const shown = 6 << 10
	log := p.log.Bytes()
	return fmt.Errorf("%s: %s: %s\nthe end of its log:\n%s", p.Name, step, cause, log[max(0, len(log)-shown):])
}

// PID returns the ID of the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Terminate sends SIGTERM, and waits for an orderly end.
func (p *Process) Terminate() error {
	err := p.cmd.Process.Signal(syscall.SIGTERM)
	if err == nil {
		err = p.cmd.Wait()
	}
	if err != nil {
		return p.Abort("SIGTERM", err.Error())
	}
	return nil
}

// Stop ends the process. It may be called again.
func (p *Process) Stop() {
	// Both fail only to say that the process was killed, or had ended before.
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}
