package controlplane

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"time"

	"github.com/vane/vane/internal/localcluster/process"
)

// A Server describes how to run one program of the control plane.
type Server struct {
	Program  Program
	Path     string
	Args     []string
	Out, Err io.Writer // nil discards
	Scratch  []string  // directories to remove if this process is killed

	// The server is ready when each of ReadyURLs answers Client with 200.
	// A nil Client makes plain requests, never through a proxy.
	ReadyURLs []string
	Client    *http.Client
	Timeout   time.Duration
}

// Start returns once the server is ready. After an error nothing is left
// running, and the error ends with the server's last output.
func (s Server) Start(ctx context.Context) (*process.Process, error) {
	if s.Client == nil {
		s.Client = &http.Client{Transport: &http.Transport{}}
	}
	defer s.Client.CloseIdleConnections()

	var tail process.Tail
	cmd := exec.Command(s.Path, s.Args...)
	cmd.Stdout, cmd.Stderr = tail.Tee(s.Out), tail.Tee(s.Err)
	p, err := process.Start(cmd, s.Scratch...)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", s.Program, err)
	}

	limited, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	for {
		err := s.probe(limited)
		if err == nil {
			return p, nil
		}
		select {
		case <-p.Done():
			return nil, fmt.Errorf("%s ended before it was ready (%s):\n%s", s.Program, cmd.ProcessState, &tail)
		case <-limited.Done():
			p.Kill()
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			return nil, fmt.Errorf("%s was not ready within %s (KUBEBUILDER_CONTROLPLANE_START_TIMEOUT sets this): %w\n%s", s.Program, s.Timeout, err, &tail)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (s Server) probe(ctx context.Context) error {
	// If a silent stranger has the port, the server's exit must still be noticed.
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, url := range s.ReadyURLs {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := s.Client.Do(request)
		if err != nil {
			return err
		}
		body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10))
		_ = response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("GET %s: %s%s", url, response.Status, failedChecks(string(body)))
		}
	}
	return nil
}

// failedChecks picks the failures out of a Kubernetes health report.
func failedChecks(report string) string {
	var failed strings.Builder
	for line := range strings.Lines(report) {
		if check, ok := strings.CutPrefix(line, "[-]"); ok {
			failed.WriteString("; " + strings.TrimSpace(check))
		}
	}
	return failed.String()
}
