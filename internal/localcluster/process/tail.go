package process

import (
	"io"
	"strings"
	"sync"
)

const (
	tailBytes = 8 << 10
	tailLines = 20
)

// A Tail keeps the end of a process's output, to explain its failure.
type Tail struct {
	mu   sync.Mutex
	data []byte
}

// Tee returns a writer that feeds both the Tail and w, which may be nil. Writers
// of one Tail take turns, so a process's two streams may share one w.
func (t *Tail) Tee(w io.Writer) io.Writer { return tee{t, w} }

// String returns the last lines, indented.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.Split(strings.TrimSpace(string(t.data)), "\n")
	return "\t" + strings.Join(lines[max(0, len(lines)-tailLines):], "\n\t")
}

type tee struct {
	tail *Tail
	to   io.Writer
}

func (w tee) Write(p []byte) (int, error) {
	t := w.tail
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-tailBytes):]
	if w.to != nil {
		_, _ = w.to.Write(p) // a broken log must not stop the process
	}
	return len(p), nil
}
