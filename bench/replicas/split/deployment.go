package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vane/vane/bench/internal/contender"
	"github.com/vane/vane/bench/internal/protocol"
)

// patience is how long the replicas may take for any step.
const patience = 5 * time.Minute

// deployment is the running replicas of one operator, and what they have reconciled.
type deployment struct {
	*benchmark
	settings protocol.Replica
	replicas []*replica

	last     map[types.NamespacedName]reconcile
	versions int       // how many reconciles have read a newer Pod than any before
	latest   time.Time // of all reconciles
}

type replica struct {
	*contender.Process
	file    *os.File
	journal *bufio.Scanner
	read    int // lines of the journal
	pods    int // those that it was the last to reconcile
}

// reconcile is the last one of a Pod.
type reconcile struct {
	by      *replica
	version uint64
	at      int64
}

// add starts n replicas together.
func (d *deployment) add(ctx context.Context, n int) error {
	for range n {
		file, err := os.CreateTemp(d.dir, "journal-")
		if err != nil {
			return err
		}
		settings := protocol.Settings{Replica: d.settings}
		settings.Replica.Journal = file.Name()
		p, err := contender.Vane.Run(ctx, d.binary, d.cluster.Kubeconfig, settings)
		if err != nil {
			return errors.Join(err, file.Close())
		}
		d.replicas = append(d.replicas, &replica{Process: p, file: file, journal: bufio.NewScanner(file)})
	}
	var joining errgroup.Group
	for _, r := range d.replicas[len(d.replicas)-n:] {
		joining.Go(func() error {
			_, err := r.Ask(protocol.Request{Op: protocol.Join})
			return err
		})
	}
	return joining.Wait()
}

// remove kills r, if it still runs.
func (d *deployment) remove(r *replica) {
	r.Stop()
	_ = r.file.Close() // it was only read
	d.replicas = slices.DeleteFunc(d.replicas, func(other *replica) bool { return other == r })
}

func (d *deployment) removeAll() {
	for len(d.replicas) > 0 {
		d.remove(d.replicas[0])
	}
}

// ask returns each replica's answer.
func (d *deployment) ask(op protocol.Op) (answers []float64, _ error) {
	for _, r := range d.replicas {
		answer, err := r.Ask(protocol.Request{Op: op})
		if err != nil {
			return nil, err
		}
		answers = append(answers, answer)
	}
	return answers, nil
}

// roles returns the leader, and the follower with the most Pods.
func (d *deployment) roles() (leader, follower *replica, _ error) {
	leads, err := d.ask(protocol.Leads)
	if err != nil {
		return nil, nil, err
	}
	for i, r := range d.replicas {
		if leads[i] > 0 {
			leader = r
		} else if follower == nil || r.pods > follower.pods {
			follower = r
		}
	}
	if leader == nil || follower == nil {
		return nil, nil, errors.New("the replicas aren't a leader and followers")
	}
	return leader, follower, nil
}

// readJournals takes note of the reconciles since it last did.
func (d *deployment) readJournals() error {
	lines, err := d.ask(protocol.Reconciles)
	if err != nil {
		return err
	}
	for i, r := range d.replicas {
		for ; r.read < int(lines[i]); r.read++ {
			r.journal.Scan() // a line that is missing fails to parse
			key, next := types.NamespacedName{}, reconcile{by: r}
			if _, err := fmt.Sscan(r.journal.Text(), &key.Namespace, &key.Name, &next.version, &next.at); err != nil {
				return fmt.Errorf("reading %s: %w", r.file.Name(), errors.Join(err, r.journal.Err()))
			}
			d.note(key, next)
		}
	}
	return nil
}

func (d *deployment) note(key types.NamespacedName, next reconcile) {
	last := d.last[key]
	if next.at < last.at { // journals are read one after the other
		return
	}
	if last.by != nil {
		last.by.pods--
	}
	next.by.pods++
	if next.version > last.version {
		d.versions++
	}
	if at := time.Unix(0, next.at); at.After(d.latest) {
		d.latest = at
	}
	d.last[key] = next
}

// await reads the journals until pending, which says what is still missing, returns "".
func (d *deployment) await(ctx context.Context, pending func() (string, error)) error {
	var missing string
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, patience, true, func(context.Context) (_ bool, err error) {
		if err = d.readJournals(); err == nil {
			missing, err = pending()
		}
		return missing == "", err
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("%s: %w", missing, err)
	}
	return err
}

// awaitVersions waits until that many versions of Pods have been reconciled.
func (d *deployment) awaitVersions(ctx context.Context, n int) error {
	return d.await(ctx, func() (string, error) {
		if d.versions < n {
			return fmt.Sprintf("%d of %d versions were reconciled", d.versions, n), nil
		}
		return "", nil
	})
}

// unsettled says what keeps the replicas from being at rest. At rest, each Pod was last reconciled by one
// that runs, and each has some. A split cache has given its replica's Pods without asking the server,
// and counts no more than those. So the caches together hold each Pod once.
func (d *deployment) unsettled() (string, error) {
	var shares []float64
	for _, r := range d.replicas {
		shares = append(shares, float64(r.pods))
	}
	if slices.Contains(shares, 0) || int(sum(shares)) != d.objects {
		return fmt.Sprintf("of %d Pods, the running replicas have %v", d.objects, shares), nil
	}
	if time.Since(d.latest) < d.lease/5 { // longer than RetryPeriod
		return "reconciles go on", nil
	}
	cached, cachedErr := d.ask(protocol.Cached)
	reads, readsErr := d.ask(protocol.ServerReads)
	if err := errors.Join(cachedErr, readsErr); err != nil {
		return "", err
	}
	if sum(reads) > 0 {
		return "", fmt.Errorf("the caches passed reads on to the server: %v", reads)
	}
	for i, r := range d.replicas {
		want := d.objects
		if d.settings.ShardByNamespace {
			want = r.pods
		}
		if int(cached[i]) != want {
			return fmt.Sprintf("a cache holds %.0f Pods, and should hold %d", cached[i], want), nil
		}
	}
	return "", nil
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}
