package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/pkg/client"
)

const (
	replicas     = 3
	firstTenants = 60
	// wholeKind is the one that a controller without Sharded watches.
	wholeKind = "Secret"
)

// deployment is the part of a run in which replicas divide the namespaces.
type deployment struct {
	cluster
	changer *changer
	ledger  *ledger
	random  *rand.Rand
	tenants int

	live    []*replica // oldest first
	started int
	running sync.WaitGroup

	gate           bool // the server has ShardedListAndWatch
	lagging, noisy bool
}

func soakReplicas(ctx context.Context, c cluster) (err error) {
	d := &deployment{cluster: c, ledger: newLedger(c.abort), random: rand.New(rand.NewPCG(c.seed, 3))}
	// A move is short, and should meet changes.
	d.objects, d.rate = max(c.objects/4, 4*firstTenants), 4*c.rate
	if d.changer, err = newChanger(d.config, d.settings, firstTenants); err != nil {
		return err
	}
	err = d.changer.populate(ctx)
	for n := 0; n < firstTenants && err == nil; n++ {
		err = d.changer.client.Create(ctx, landmark(tenant(n)))
	}
	if err != nil {
		return fmt.Errorf("creating the tenants: %w", err)
	}
	d.tenants = firstTenants

	ctx, stop := context.WithCancel(ctx)
	defer d.running.Wait()
	defer stop()
	return d.torment(ctx)
}

// torment has at least two rounds, and so meets both sorts of server.
func (d *deployment) torment(ctx context.Context) error {
	if err := d.runEpisode(ctx, upheaval{name: "start", cause: (*deployment).awaitWork}); err != nil {
		return err
	}
	for round, deadline := 0, time.Now().Add(d.duration/2); round < 2 || time.Now().Before(deadline); round++ {
		var plan []upheaval
		if round > 0 {
			plan = append(plan, upheaval{name: "server restart", cause: (*deployment).switchGate})
		}
		for _, i := range d.random.Perm(len(upheavals)) {
			if round >= 2 || !upheavals[i].extra {
				plan = append(plan, upheavals[i])
			}
		}
		for _, u := range plan {
			d.lagging, d.noisy = round < 2 || d.random.IntN(4) > 0, round >= 2 && d.random.IntN(2) == 0
			if err := d.runEpisode(ctx, u); err != nil {
				return err
			}
		}
	}
	d.logf("%d replicas have started; %d changes, %s", d.started, d.changer.made, d.ledger)
	return nil
}

// runEpisode causes one upheaval amid changes, and then checks everything.
func (d *deployment) runEpisode(ctx context.Context, u upheaval) error {
	name := u.name
	if d.noisy {
		name += ", with noise"
	}
	d.disturb(d.live...)
	stopChanges := d.changer.start(ctx)
	err := pause(ctx, time.Duration(d.random.Int64N(int64(time.Second))))
	if err == nil {
		err = u.cause(d, ctx)
	}
	stopChanges()
	d.lagging, d.noisy = false, false
	d.disturb(d.live...)
	var shares []int
	if err == nil {
		shares, err = d.settle(ctx)
	}
	if err != nil {
		d.logf("%-28s has failed", name)
		return fmt.Errorf("replicas, %s: %w", name, err)
	}
	d.logf("%-28s the replicas agree, with %v namespaces; server filters: %t", name, shares, d.gate)
	return nil
}

func (d *deployment) disturb(replicas ...*replica) {
	for _, r := range replicas {
		r.network.setLagging(d.lagging)
		r.network.setNoisy(d.noisy)
	}
}

// pick returns the leader or a follower. Any replica will do while there is none.
func (d *deployment) pick(leader bool) *replica {
	return d.live[max(0, slices.IndexFunc(d.live, func(r *replica) bool { return isClosed(r.Elected()) == leader }))]
}

func (d *deployment) retire(r *replica) {
	d.live = slices.DeleteFunc(d.live, func(other *replica) bool { return other == r })
}

// restock replaces the replicas that have exited, and keeps their number up.
func (d *deployment) restock(ctx context.Context, number int) (err error) {
	number = max(number, len(d.live))
	d.live = slices.DeleteFunc(d.live, func(r *replica) bool { return isClosed(r.exited) })
	for len(d.live) < number && err == nil {
		err = d.startReplica(ctx)
	}
	return err
}

// awaitWork waits for a full deployment in which every replica works.
func (d *deployment) awaitWork(ctx context.Context) error { return d.awaitShares(ctx, replicas) }

// awaitShares waits until each tenant has a new or running reconcile on a live replica, and each of those has a tenant.
func (d *deployment) awaitShares(ctx context.Context, number int) error {
	since := time.Now()
	return eventually(ctx, "the replicas to divide the namespaces", patience, func() error {
		if err := d.restock(ctx, number); err != nil {
			return err
		}
		_, err := d.shares(since)
		return err
	})
}

// shares returns the namespaces in which each live replica has worked since then.
func (d *deployment) shares(since time.Time) (map[*replica][]string, error) {
	holders, shares := d.ledger.holders(since), map[*replica][]string{}
	for n := range d.tenants {
		i := slices.IndexFunc(d.live, func(r *replica) bool { return r.name == holders[tenant(n)] })
		if i < 0 {
			return nil, fmt.Errorf("no replica works in %s", tenant(n))
		}
		shares[d.live[i]] = append(shares[d.live[i]], tenant(n))
	}
	for _, r := range d.live {
		if shares[r] == nil {
			return nil, fmt.Errorf("%s has no namespace", r.name)
		}
	}
	return shares, nil
}

// settle waits until the cluster is as the controllers should leave it, each replica caches what it
// works on, and the probes get answers. It returns the number of each replica's namespaces.
func (d *deployment) settle(ctx context.Context) (sizes []int, err error) {
	since, visits := time.Now(), map[*probe]int64{}
	for _, r := range d.live {
		visits[r.webhook], visits[r.auditor] = r.webhook.passed.Load(), r.auditor.passed.Load()
	}
	answered := func(p *probe) bool { return p.passed.Load() > visits[p] }
	err = eventually(ctx, "the replicas to recover", patience, func() error {
		if err := d.restock(ctx, replicas); err != nil {
			return err
		}
		shares, err := d.shares(since)
		if err != nil {
			return err
		}
		if !answered(d.pick(true).auditor) || slices.ContainsFunc(d.live, func(r *replica) bool { return !answered(r.webhook) }) {
			return errors.New("a probe's reads keep failing")
		}
		truth, err := d.ledger.checkedSnapshot(func() (*snapshot, error) { return d.server.snapshot(ctx) })
		if err != nil {
			return err
		}
		problems := [][]string{truth.unconverged()}
		sizes = nil
		for _, r := range d.live {
			problems, sizes = append(problems, surplus(r.name, r.cached(), shares[r], truth)), append(sizes, len(shares[r]))
		}
		// While namespaces move, the reads of a comparison would go to the server, and take long.
		err = summarize(problems...)
		for i := 0; i < len(d.live) && err == nil; i++ {
			err = d.live[i].compare(ctx, shares[d.live[i]], truth)
		}
		return err
	})
	return sizes, err
}

// compare fails unless r reads in its namespaces what the server has. Probes go on writing landmarks, and check those.
func (r *replica) compare(ctx context.Context, namespaces []string, truth *snapshot) error {
	for _, namespace := range namespaces {
		cached, err := snapshotOf(ctx, r.GetCache(), client.InNamespace(namespace))
		if err != nil {
			return err
		}
		wanted := truth.in(namespace)
		for _, s := range []*snapshot{cached, wanted} {
			s.parts.Items = slices.DeleteFunc(s.parts.Items, func(c corev1.ConfigMap) bool { return c.Name == landmarkName })
		}
		if err := summarize(cached.differences(wanted)); err != nil {
			return fmt.Errorf("in %s: %w", r.name, err)
		}
	}
	return nil
}

// surplus compares a replica's numbers of cached objects with those in its namespaces. The server's
// own namespaces have a few objects, and no pulse tells who holds them.
func surplus(replica string, cached map[string]int, namespaces []string, truth *snapshot) (problems []string) {
	share, unknown := map[string]int{}, map[string]int{}
	for id := range truth.objects() {
		if id.kind == wholeKind || slices.Contains(namespaces, id.Namespace) {
			share[id.kind]++
		} else if id.Namespace == metav1.NamespaceSystem {
			unknown[id.kind]++
		}
	}
	for _, kind := range []string{"Widget", "ConfigMap", "Pod", wholeKind} {
		if cached[kind] < share[kind] || cached[kind] > share[kind]+unknown[kind] {
			problems = append(problems, fmt.Sprintf("%s caches %d of the kind %s, and its share has %d", replica, cached[kind], kind, share[kind]))
		}
	}
	return problems
}
