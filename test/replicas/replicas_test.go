//go:build unix

// Package replicas runs an operator as several real processes against the real API
// server, does to them what happens to Pods, and checks their journals.
package replicas

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/log"
)

func TestMain(m *testing.M) {
	if text := os.Getenv(replicaVariable); text != "" {
		if err := runReplica(text); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	log.SetLogger(logr.Discard())
	testenv.Main(m)
}

var must = testenv.Must

// There are enough keys that no replica is left without one: the odds are below 1 in 10⁵.
const (
	shardedKeys = 48
	keys        = shardedKeys + 6
)

// keepChanging creates the objects, and edits them in turn until stop is called.
func keepChanging(t *testing.T, c client.Client, namespace string) (stop func()) {
	var objects []*corev1.ConfigMap
	for i := range keys {
		name := fmt.Sprint(sharded, "-", i)
		if i%(keys/(keys-shardedKeys)) == 0 {
			name = fmt.Sprint(solo, "-", i)
		}
		objects = append(objects, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}})
		must(t, c.Create(t.Context(), objects[i]))
	}
	changing, cancel := context.WithCancel(t.Context())
	var work sync.WaitGroup
	work.Go(func() {
		for i := 0; changing.Err() == nil; i++ {
			patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"data":{"want":"%d"}}`, i))
			if err := c.Patch(context.WithoutCancel(changing), objects[i%keys], patch); err != nil {
				t.Error(err)
				return
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
	return func() {
		cancel()
		work.Wait()
	}
}

// stop ends a replica in order.
func (d *deployment) stop(p *process) {
	d.retire(p)
	p.signal(syscall.SIGTERM)
	d.await(p.name+" to stop", p.hasExited)
}

// strand keeps a replica from working, in the middle of a reconcile, until the others have
// taken over its keys. Then it lets the reconcile go on, which must find its write refused.
func (d *deployment) strand(how string, leads bool, disable func(*process) (enable func())) {
	t, p, since := d.t, d.pick(leads), time.Now()
	p.tell(holdCommand)
	d.retire(p)
	d.await("reconciles to be held", func() bool { return len(p.since(since, held)) >= map[bool]int{false: 1, true: 2}[leads] })
	enable := disable(p)
	defer enable()
	d.awaitWork(how, keys)
	p.tell(resumeCommand)
	enable()

	var stranded []turn
	d.await("the held reconciles to end", func() bool {
		stranded = slices.DeleteFunc(turnsIn(p.name, p.entries()), func(run turn) bool { return !run.steps[held].At.After(since) })
		return !slices.ContainsFunc(stranded, func(run turn) bool { return !run.did(ended) })
	})
	for _, run := range stranded {
		if run.did(sent) || !run.did(refused) {
			t.Errorf("%s: the write of %s was not refused", how, run)
		}
	}
	// A replica that has lost only its slots joins again, and a leader fails.
	if d.live = append(d.live, p); leads {
		testenv.Eventually(t, "the leader to exit", p.hasExited)
	}
	d.awaitWork("the return from "+how, keys)
}

func pause(p *process) (resume func()) {
	p.signal(syscall.SIGSTOP)
	return func() { p.signal(syscall.SIGCONT) }
}

func cutOff(p *process) (mend func()) { return p.proxy.cutOff() }

func TestReplicasShareKeysThroughEveryFailure(t *testing.T) {
	d := &deployment{t: t, namespace: testenv.Namespace(t)}
	c, err := client.New(testenv.Config(t), client.Options{})
	must(t, err)
	stopChanging := keepChanging(t, c, d.namespace)
	defer stopChanging()

	for range 3 {
		d.start()
		d.awaitWork("a join", keys)
	}
	for _, role := range []string{"a follower", "the leader"} {
		leads := role == "the leader"
		d.stop(d.pick(leads))
		d.awaitWork("a clean stop of "+role, keys)
		d.start()
		d.awaitWork("a join", keys)

		victim := d.pick(leads)
		d.retire(victim)
		victim.signal(syscall.SIGKILL)
		d.start()
		d.awaitWork("SIGKILL of "+role, keys)

		d.strand("SIGSTOP of "+role, leads, pause)
		d.strand("cutting off "+role, leads, cutOff)
	}
	for _, old := range slices.Clone(d.live) {
		d.start()
		d.stop(old)
	}
	d.awaitWork("a rolling restart", keys)

	// The last changes meet one more failure, so that nothing but the take-over brings them about.
	victim := d.pick(true)
	d.retire(victim)
	victim.signal(syscall.SIGKILL)
	since := time.Now()
	d.await("changes after the last failure", func() bool { return len(d.live[0].since(since, stored)) > shardedKeys/2 })
	stopChanging()
	d.await("every object to converge", func() bool {
		var list corev1.ConfigMapList
		must(t, c.List(t.Context(), &list, client.InNamespace(d.namespace)))
		return !slices.ContainsFunc(list.Items, func(cm corev1.ConfigMap) bool { return cm.Data["have"] != cm.Data["want"] })
	})

	var turns []turn
	for _, p := range d.all {
		d.stop(p)
		turns = append(turns, turnsIn(p.name, p.entries())...)
	}
	faults, handOvers := faultsIn(turns)
	for _, fault := range faults[:min(len(faults), 20)] {
		t.Error(fault)
	}
	if t.Logf("%d reconciles on %d replicas, with %d hand-overs of a key", len(turns), len(d.all), handOvers); handOvers < keys {
		t.Error("too few keys have moved")
	}
}
