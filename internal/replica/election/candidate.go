// Package election elects a leader on a Lease, which it writes as client-go's election does.
//
// It relies on clocks that run at about the same rate, never on clocks that
// agree: a standby times a renewal from when it first saw it, and a holder from
// when it sent its write, so the holder always gives up first.
package election

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// leaseSpec is the Lease's spec as a lock shows it.
type leaseSpec = resourcelock.LeaderElectionRecord

// candidate makes every decision of one replica. It does no I/O and reads no
// clock: it is told what was read and written, and when.
type candidate struct {
	identity string
	timing   Timing
	sharded  []string // the controllers for which it reserves the lease, sorted

	// last is the latest spec that was read or written. It stays when the
	// Lease is deleted, since its holder does not know of that yet.
	last        leaseSpec
	fingerprint string   // of last if it was read: the bytes by which client-go notices a renewal
	reserved    []string // the controllers for whose replicas last is reserved
	exists      bool
	wroteLast   bool // last is our own write, so the next one need not read first

	// seenAt is when we first saw last. No replica had seen its fingerprint before
	// notSeenBefore, which is zero if that can't be told.
	seenAt, notSeenBefore time.Time
	// readSent is when the last read that was answered was sent.
	readSent time.Time
	// firstInSecond is when we sent the first claim that shows the current whole second.
	firstInSecond time.Time
	// deadline is when our leadership ends unless renewed; zero if we never led.
	// No other replica can lead before it.
	deadline time.Time
}

// observe takes the answer, at now, to a read: a spec, or nil if there is no Lease.
func (c *candidate) observe(r *leaseSpec, fingerprint string, reserved []string, sent, now time.Time) {
	previous := c.readSent
	c.wroteLast, c.exists, c.readSent = false, r != nil, sent
	if r == nil {
		return
	}
	if c.fingerprint != "" && fingerprint != c.fingerprint {
		c.notSeenBefore = previous
	}
	// A Lease's fingerprint has whole seconds, and would hide quick renewals.
	if fingerprint != c.fingerprint || r.HolderIdentity != c.last.HolderIdentity || !r.RenewTime.Equal(&c.last.RenewTime) {
		c.seenAt = now
	}
	c.last, c.fingerprint, c.reserved = *r, fingerprint, reserved
}

// leaseSeconds is the duration that we write.
func (c *candidate) leaseSeconds() int {
	if len(c.sharded) > 0 {
		return 2 * c.timing.leaseSeconds()
	}
	return c.timing.leaseSeconds()
}

// amongPeers reports whether the Lease is reserved for replicas such as this one.
func (c *candidate) amongPeers() bool {
	return len(c.sharded) > 0 && slices.Equal(c.reserved, c.sharded) && c.last.LeaseDurationSeconds == c.leaseSeconds()
}

// slotLimit returns until when this replica may work on slots. That is before the Lease can run
// out for a replica that isn't a peer, by the same margin that a leader keeps.
func (c *candidate) slotLimit() slotLimit {
	if !c.amongPeers() || c.notSeenBefore.IsZero() {
		return slotLimit{}
	}
	return slotLimit{c.sharded, c.notSeenBefore.Add(time.Duration(c.timing.leaseSeconds())*time.Second + c.timing.RenewDeadline)}
}

// vacant reports whether the last holder has released the lease to us.
func (c *candidate) vacant() bool {
	return c.last.HolderIdentity == "" || c.last.HolderIdentity == reservedHolder && c.amongPeers()
}

// rival returns the holder, unless that is this replica.
func (c *candidate) rival() string {
	if c.last.HolderIdentity == c.identity {
		return ""
	}
	return c.last.HolderIdentity
}

// blockedFor returns how much longer another holder's lease must be respected.
func (c *candidate) blockedFor(now time.Time) time.Duration {
	if c.rival() == "" || c.vacant() {
		return 0
	}
	seconds := c.last.LeaseDurationSeconds
	if c.amongPeers() {
		seconds = c.timing.leaseSeconds()
	}
	return max(0, c.seenAt.Add(time.Duration(seconds)*time.Second).Sub(now))
}

// claim returns the spec that takes or renews the lease, to be sent at now.
func (c *candidate) claim(now time.Time) leaseSpec {
	c.wroteLast = false
	if now.Unix() != c.firstInSecond.Unix() {
		c.firstInSecond = now
	}
	r := leaseSpec{
		HolderIdentity:       c.identity,
		LeaseDurationSeconds: c.leaseSeconds(),
		AcquireTime:          metav1.NewTime(now),
		RenewTime:            metav1.NewTime(now),
		LeaderTransitions:    c.last.LeaderTransitions,
	}
	if c.last.HolderIdentity == c.identity {
		r.AcquireTime = c.last.AcquireTime
	} else if c.exists {
		r.LeaderTransitions++
	}
	return r
}

// claimed notes that the server accepted the latest claim, r.
func (c *candidate) claimed(r leaseSpec) {
	sent := r.RenewTime.Time
	c.last, c.fingerprint, c.seenAt, c.exists, c.wroteLast = r, "", sent, true, true
	c.reserved, c.notSeenBefore = c.sharded, c.firstInSecond

	// client-go can't tell the renewals within one second apart, so it counts from the first of them.
	respected := c.firstInSecond.Add(time.Duration(r.LeaseDurationSeconds) * time.Second)
	c.deadline = sent.Add(min(c.timing.RenewDeadline, respected.Sub(sent)))
}

// vacancy returns the spec that lets any replica take the lease at once.
func (c *candidate) vacancy(now time.Time) leaseSpec {
	at := metav1.NewTime(now)
	// The server refuses a duration of zero.
	return leaseSpec{LeaseDurationSeconds: 1, AcquireTime: at, RenewTime: at, LeaderTransitions: c.last.LeaderTransitions}
}

// release returns the spec that ends our term: a vacancy, which is only for our peers if we shard.
func (c *candidate) release(now time.Time) leaseSpec {
	r := c.vacancy(now)
	if len(c.sharded) > 0 {
		r.HolderIdentity, r.LeaseDurationSeconds = reservedHolder, c.leaseSeconds()
	}
	return r
}

func (c *candidate) leads(now time.Time) bool {
	return now.Before(c.deadline) && c.rival() == ""
}

// requestLimit returns the time limit of a request that is sent at now. It leaves time for
// another try after one that stalls, and for the answers of a server that is always slow.
func (c *candidate) requestLimit(now time.Time) time.Duration {
	if !c.leads(now) {
		return max(c.timing.RenewDeadline/2, time.Second)
	}
	return min(c.deadline.Sub(now), c.timing.RenewDeadline/2)
}

// untilRenewal returns how long a leader waits after a try that began at began.
// It tries more often as its deadline nears.
func (c *candidate) untilRenewal(began, now time.Time) time.Duration {
	pause := min(c.timing.RetryPeriod, max(c.deadline.Sub(began)/3, c.timing.RetryPeriod/10))
	return max(0, min(began.Add(pause).Sub(now), c.deadline.Sub(now)))
}

// untilRead returns how long a standby waits: a period stretched by jitter, from
// 0 to 1, or less if the Lease runs out sooner.
func (c *candidate) untilRead(now time.Time, jitter float64) time.Duration {
	pause := c.timing.RetryPeriod + time.Duration(jitter*float64(c.timing.RetryPeriod/5))
	if blocked := c.blockedFor(now); blocked > 0 {
		return min(pause, blocked)
	}
	return pause
}

// Timing holds the three durations of an election, under the names that users
// know from the manager's options.
type Timing struct {
	LeaseDuration time.Duration // how long others respect a Lease that is not renewed
	RenewDeadline time.Duration // how long a holder trusts its last successful write
	RetryPeriod   time.Duration // the time between renewals, and between a standby's reads
}

// Validate refuses timings that could give two leaders, or no time to renew.
// The bounds are those of client-go.
func (t Timing) Validate() error {
	switch {
	case t.LeaseDuration <= 0 || t.RenewDeadline <= 0 || t.RetryPeriod <= 0:
		return fmt.Errorf("LeaseDuration (%s), RenewDeadline (%s) and RetryPeriod (%s) must all be positive",
			t.LeaseDuration, t.RenewDeadline, t.RetryPeriod)
	case t.LeaseDuration <= t.RenewDeadline:
		return fmt.Errorf("LeaseDuration (%s) must be longer than RenewDeadline (%s), or a standby could take over while the leader still works",
			t.LeaseDuration, t.RenewDeadline)
	case t.RenewDeadline <= t.RetryPeriod+t.RetryPeriod/5:
		return fmt.Errorf("RenewDeadline (%s) must be more than 1.2 times RetryPeriod (%s), or the leader has no time to renew",
			t.RenewDeadline, t.RetryPeriod)
	}
	return nil
}

// leaseSeconds is LeaseDuration as the Lease has it. Rounding down would
// let others in early. And client-go notices a renewal only when renewTime's
// whole seconds change, so to it a one-second lease runs out while renewed.
func (t Timing) leaseSeconds() int {
	return max(2, int((t.LeaseDuration+time.Second-1)/time.Second))
}
