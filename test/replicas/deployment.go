//go:build unix

// Package replicas runs an operator as several real processes against the real API
// server, does to them what happens to Pods, and checks their journals.
package replicas

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/test/replicas/operator"
)

var must = testenv.Must

// RunIfAsked lets the test's own binary be a replica. TestMain calls it first.
func RunIfAsked() {
	operator.RunIfAsked(func(o *ctrl.Options) { o.ShardByNamespace = true })
}

// There are enough keys that none of three replicas is left without one: the odds are below 1 in 10⁵.
const (
	shardedKeys = 32
	soloKeys    = 4
	keys        = shardedKeys + soloKeys

	editInterval = 30 * time.Millisecond
)

// Deployment keeps a number of replicas running in a namespace. Each key of their sharded
// controller is in a numbered namespace of its own, which all deployments share.
type Deployment struct {
	Client    client.Client
	Namespace string
	Live      []*Process // those that should be at work

	t       *testing.T
	timing  operator.Timing
	objects []client.Object
	edits   atomic.Int64
	all     []*Process
}

// NewDeployment creates the objects, and starts no replica.
func NewDeployment(t *testing.T, timing operator.Timing) *Deployment {
	c, err := client.New(testenv.Config(t), client.Options{})
	must(t, err)
	d := &Deployment{Client: c, Namespace: testenv.Namespace(t), t: t, timing: timing}
	for i := range keys {
		controller, namespace := operator.Sharded, fmt.Sprintf("tenant-%03d", i)
		if i%(keys/soloKeys) == 0 {
			controller, namespace = operator.Solo, d.Namespace
		}
		must(t, client.IgnoreAlreadyExists(c.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})))
		obj := operator.NewObject(controller)
		obj.SetNamespace(namespace)
		obj.SetName(fmt.Sprint(controller, "-", i, "-", d.Namespace))
		obj.SetLabels(map[string]string{operator.DeploymentLabel: d.Namespace})
		must(t, c.Create(t.Context(), obj))
		d.objects = append(d.objects, obj)
	}
	return d
}

// KeepChanging edits the objects in turn until stop is called, or the test ends.
func (d *Deployment) KeepChanging() (stop func()) {
	changing, cancel := context.WithCancel(d.t.Context())
	var work sync.WaitGroup
	d.t.Cleanup(work.Wait)
	work.Go(func() {
		for ; changing.Err() == nil; d.edits.Add(1) {
			edit := d.edits.Load()
			patch := operator.SetLabel(operator.WantLabel, fmt.Sprint(edit))
			if err := d.Client.Patch(context.WithoutCancel(changing), d.objects[edit%keys], patch); err != nil {
				d.t.Error(err)
				return
			}
			time.Sleep(editInterval)
		}
	})
	return func() {
		cancel()
		work.Wait()
	}
}

// AwaitEdits waits until KeepChanging has edited every object again.
func (d *Deployment) AwaitEdits() {
	d.t.Helper()
	enough := d.edits.Load() + keys
	d.Await("an edit of every object", func() bool { return d.edits.Load() > enough })
}

// Pod says how to run a replica.
type Pod struct {
	// Program must call operator.RunIfAsked. It is the test's own binary if empty.
	Program     string
	Mode        operator.Mode
	WebhookPort int
}

// Process is a replica, as the test sees it.
type Process struct {
	Pod

	t      *testing.T
	name   string
	cmd    *exec.Cmd
	input  io.Writer
	proxy  *proxy
	exited chan struct{}
	log    bytes.Buffer // may be read once it has exited

	mu      sync.Mutex
	journal []operator.Entry
}

// wholeConfigMaps is in the log of a replica that was to cache only its own namespaces, and doesn't.
var wholeConfigMaps = regexp.MustCompile(`in spite of ShardByNamespace.*ConfigMap`)

// Start adds a replica.
func (d *Deployment) Start(pod Pod) *Process {
	t := d.t
	server, err := url.Parse(testenv.Config(t).Host)
	must(t, err)
	p := &Process{Pod: pod, t: t, name: fmt.Sprint("replica ", len(d.all)), proxy: newProxy(t, server.Host), exited: make(chan struct{})}
	settings, err := json.Marshal(operator.Settings{
		Timing: d.timing, Mode: pod.Mode, Kubeconfig: testenv.KubeConfig(t), Namespace: d.Namespace, Proxy: p.proxy.address, WebhookPort: pod.WebhookPort,
	})
	must(t, err)
	if pod.Program == "" {
		pod.Program, err = os.Executable()
		must(t, err)
	}
	p.cmd = exec.Command(pod.Program)
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), operator.SettingsVariable+"="+string(settings)), &p.log
	p.input, err = p.cmd.StdinPipe()
	must(t, err)
	output, err := p.cmd.StdoutPipe()
	must(t, err)
	must(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		var e operator.Entry
		for lines := json.NewDecoder(output); lines.Decode(&e) == nil; e = (operator.Entry{}) {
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
		if bytes.Contains(log, []byte("DATA RACE")) || bytes.Contains(log, []byte("panic")) || wholeConfigMaps.Match(log) {
			t.Errorf("%s has logged:\n%s", p.name, log)
		} else if t.Failed() {
			t.Logf("the end of %s's log:\n%s", p.name, log[max(0, len(log)-3000):])
		}
	})
	d.all, d.Live = append(d.all, p), append(d.Live, p)
	return p
}

// Stop ends a replica in order.
func (d *Deployment) Stop(p *Process) {
	d.retire(p)
	p.signal(syscall.SIGTERM)
	d.Await(p.name+" to stop", p.hasExited)
}

// Kill ends a replica as a crash does.
func (d *Deployment) Kill(p *Process) {
	d.retire(p)
	p.signal(syscall.SIGKILL)
}

// Pause stops a replica's process.
func (p *Process) Pause() (resume func()) {
	p.signal(syscall.SIGSTOP)
	return func() { p.signal(syscall.SIGCONT) }
}

// AwaitReady waits until the caches of all live replicas have synced.
func (d *Deployment) AwaitReady() {
	d.t.Helper()
	d.Await("the replicas to be ready", func() bool {
		return !slices.ContainsFunc(d.Live, func(p *Process) bool { return len(p.since(time.Time{}, operator.Ready)) == 0 })
	})
}

// HandOver stops a replica that is at work while the watches of the others are frozen, and waits
// until those have read the keys that it wrote meanwhile. So only the take-over can queue these
// keys, and only a catch-up can keep the reads from being stale.
func (d *Deployment) HandOver(p *Process) {
	d.t.Helper()
	d.AwaitReady()
	waiting := map[string]bool{operator.Sharded: true, operator.Solo: d.Leader() == p}
	d.retire(p)
	for _, other := range d.Live {
		other.tell(operator.FreezeCommand)
	}
	frozen := time.Now()
	d.Await("a write by each controller of "+p.name, func() bool {
		for _, e := range p.since(frozen, operator.Stored) {
			waiting[operator.ControllerOf(e.Key)] = false
		}
		return !waiting[operator.Sharded] && !waiting[operator.Solo]
	})
	d.Stop(p)
	for _, write := range p.since(frozen, operator.Stored) {
		d.Await("the next holder to read "+write.Key, func() bool {
			return slices.ContainsFunc(d.Live, func(other *Process) bool {
				return slices.ContainsFunc(other.since(write.At, operator.Read), func(e operator.Entry) bool { return e.Key == write.Key })
			})
		})
	}
	for _, other := range d.Live {
		other.tell(operator.ThawCommand)
	}
}

func (d *Deployment) retire(p *Process) {
	d.Live = slices.DeleteFunc(d.Live, func(other *Process) bool { return other == p })
}

// Await is Eventually, and restarts replicas as a kubelet would. On a busy machine a
// leader can lose its lease without the test's help.
func (d *Deployment) Await(what string, cond func() bool) {
	d.t.Helper()
	testenv.Eventually(d.t, what, func() bool {
		for _, p := range slices.Clone(d.Live) {
			if p.hasExited() {
				if !bytes.Contains(p.log.Bytes(), []byte("leader election lost")) {
					d.t.Fatalf("%s has exited", p.name)
				}
				d.retire(p)
				d.Start(p.Pod)
			}
		}
		return cond()
	})
}

// Leader waits for a live replica to lead, and returns the one that renewed the election's Lease last.
func (d *Deployment) Leader() (leader *Process) {
	d.t.Helper()
	d.Await("a leader", func() bool {
		leader = d.leader()
		return leader != nil
	})
	return leader
}

func (d *Deployment) leader() (leader *Process) {
	latest := time.Now()
	for _, p := range d.Live {
		for _, t := range termsIn(p.entries(), d.timing.RenewDeadline) {
			if t.lease == operator.ElectionID && t.until.After(latest) {
				leader, latest = p, t.until
			}
		}
	}
	return leader
}

// WorksWith reports whether p's mode gives it keys under that leader.
func (p *Process) WorksWith(leader *Process) bool {
	return p == leader || p.Mode == leader.Mode && p.Mode != operator.Unsharded
}

// AwaitWork waits until, from now on, the live replicas have between them written every
// key, and each that works with the leader has written one, but for those that may be idle.
func (d *Deployment) AwaitWork(after string, mayBeIdle ...*Process) {
	d.t.Helper()
	since := time.Now()
	d.Await("all keys to be served after "+after, func() bool {
		written, idle, leader := map[string]bool{}, false, d.leader()
		if leader == nil {
			return false
		}
		for _, p := range d.Live {
			writes := p.since(since, operator.Stored)
			for _, e := range writes {
				written[e.Key] = true
			}
			idle = idle || len(writes) == 0 && p.WorksWith(leader) && !slices.Contains(mayBeIdle, p)
		}
		return !idle && len(written) == keys
	})
	d.t.Logf("%s: all keys served after %s", after, time.Since(since).Round(time.Millisecond))
}

// AwaitConvergence waits until the last edit of every object has been reconciled.
func (d *Deployment) AwaitConvergence() {
	d.t.Helper()
	d.Await("every object to converge", func() bool {
		return !slices.ContainsFunc(d.objects, func(obj client.Object) bool {
			must(d.t, d.Client.Get(d.t.Context(), client.ObjectKeyFromObject(obj), obj))
			return obj.GetLabels()[operator.HaveLabel] != obj.GetLabels()[operator.WantLabel]
		})
	})
}

// Finish stops all replicas, and fails the test if their journals show a key on two replicas at
// once, a stale read after a hand-over or a write without a lease, or too few hand-overs to tell.
func (d *Deployment) Finish() {
	d.t.Helper()
	var turns []turn
	for len(d.Live) > 0 {
		d.Stop(d.Live[0])
	}
	for _, p := range d.all {
		turns = append(turns, d.turnsOf(p)...)
	}
	faults, handOvers := faultsIn(turns)
	for _, fault := range faults[:min(len(faults), 20)] {
		d.t.Error(fault)
	}
	d.t.Logf("%d reconciles on %d replicas, with %d hand-overs of a key", len(turns), len(d.all), handOvers)
	if handOvers < keys/2 {
		d.t.Error("too few keys have moved")
	}
}

func (d *Deployment) turnsOf(p *Process) []turn {
	return turnsIn(p.name, p.Mode, p.entries(), d.timing.RenewDeadline)
}

func (p *Process) entries() []operator.Entry {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.journal)
}

func (p *Process) since(at time.Time, s operator.Step) []operator.Entry {
	return slices.DeleteFunc(p.entries(), func(e operator.Entry) bool { return e.Step != s || e.At.Before(at) })
}

func (p *Process) tell(command string) {
	_, err := fmt.Fprintln(p.input, command)
	must(p.t, err)
}

// signal fails only for a process that has exited, which the waits deal with.
func (p *Process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

func (p *Process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}
