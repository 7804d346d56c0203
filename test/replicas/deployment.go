//go:build unix

package replicas

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/vane/vane/internal/testing/testenv"
)

// process is a replica, as the test sees it.
type process struct {
	t      *testing.T
	name   string
	cmd    *exec.Cmd
	input  io.Writer
	proxy  *proxy
	exited chan struct{}
	log    bytes.Buffer // may be read once it has exited

	mu      sync.Mutex
	journal []entry
}

// deployment keeps a number of replicas running.
type deployment struct {
	t         *testing.T
	namespace string
	all       []*process
	live      []*process // those that should be at work
}

func (d *deployment) start() *process {
	t := d.t
	server, err := url.Parse(testenv.Config(t).Host)
	must(t, err)
	p := &process{t: t, name: fmt.Sprint("replica ", len(d.all)), proxy: newProxy(t, server.Host), exited: make(chan struct{})}
	text, err := json.Marshal(settings{Kubeconfig: testenv.KubeConfig(t), Namespace: d.namespace, Proxy: p.proxy.address})
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	p.cmd = exec.Command(self)
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), replicaVariable+"="+string(text)), &p.log
	p.input, err = p.cmd.StdinPipe()
	must(t, err)
	output, err := p.cmd.StdoutPipe()
	must(t, err)
	must(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		var e entry
		for lines := json.NewDecoder(output); lines.Decode(&e) == nil; e = (entry{}) {
			p.mu.Lock()
			p.journal = append(p.journal, e)
			p.mu.Unlock()
		}
		_ = p.cmd.Wait() // The exit code stays in the ProcessState.
	}()
	t.Cleanup(func() {
		p.signal(syscall.SIGKILL)
		<-p.exited
		log := p.log.Bytes()
		if bytes.Contains(log, []byte("DATA RACE")) || bytes.Contains(log, []byte("panic")) {
			t.Errorf("%s has logged:\n%s", p.name, log)
		} else if t.Failed() {
			t.Logf("the end of %s's log:\n%s", p.name, log[max(0, len(log)-3000):])
		}
	})
	d.all, d.live = append(d.all, p), append(d.live, p)
	return p
}

func (d *deployment) retire(p *process) {
	d.live = slices.DeleteFunc(d.live, func(other *process) bool { return other == p })
}

// await is Eventually, and restarts replicas as a kubelet would. On a busy machine a
// leader can lose its lease without the test's help.
func (d *deployment) await(what string, cond func() bool) {
	d.t.Helper()
	testenv.Eventually(d.t, what, func() bool {
		for _, p := range slices.Clone(d.live) {
			if p.hasExited() {
				if !bytes.Contains(p.log.Bytes(), []byte("leader election lost")) {
					d.t.Fatalf("%s has exited", p.name)
				}
				d.retire(p)
				d.start()
			}
		}
		return cond()
	})
}

// leader returns the live replica that renewed the election's Lease last, or nil.
func (d *deployment) leader() (leader *process) {
	var latest time.Time
	for _, p := range d.live {
		for _, t := range tenuresIn(p.entries()) {
			if t.lease == electionID && t.until.After(latest) && time.Now().Before(t.until) {
				leader, latest = p, t.until
			}
		}
	}
	return leader
}

func (d *deployment) pick(leads bool) (p *process) {
	d.await("a leader", func() bool { p = d.leader(); return p != nil })
	return d.live[slices.IndexFunc(d.live, func(other *process) bool { return other == p == leads })]
}

// awaitWork waits until, from now on, the live replicas have each written and have
// between them written every key.
func (d *deployment) awaitWork(after string, keys int) {
	d.t.Helper()
	since := time.Now()
	d.await("all keys to be served after "+after, func() bool {
		written, idle := map[string]bool{}, false
		for _, p := range d.live {
			writes := p.since(since, stored)
			for _, e := range writes {
				written[e.Key] = true
			}
			idle = idle || len(writes) == 0
		}
		return !idle && len(written) == keys
	})
	d.t.Logf("%s: all keys served after %s", after, time.Since(since).Round(time.Millisecond))
}

func (p *process) entries() []entry {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.journal)
}

func (p *process) since(at time.Time, s step) []entry {
	return slices.DeleteFunc(p.entries(), func(e entry) bool { return e.Step != s || e.At.Before(at) })
}

// signal fails only for a process that has exited, which the waits deal with.
func (p *process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

func (p *process) tell(command string) {
	_, err := fmt.Fprintln(p.input, command)
	must(p.t, err)
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}
