package election

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/vane/vane/internal/backoff"
)

// A leader that doesn't shard a controller works on all of its keys, and may be any
// program that uses client-go's election. So while replicas hold slots, the lease is
// reserved for their peers: the replicas with the same sharded controllers and the same
// LeaseDuration. With the default timings:
//
//   - The Lease says 30 s, which others wait out. Peers take over after 15 s.
//   - A peer works on its slots only until 25 s after a time at which the last renewal
//     had yet to be written. So it stops before anyone else can lead.
//   - A leader that stops hands the Lease to reservedHolder, from whom peers take it at
//     once. The last peer to give up its slots vacates it.
const (
	reservationAnnotation = "vane.dev/reservation"
	reservationVersion    = 1
	reservedHolder        = "reserved-for-sharded-replicas"
)

// reservation is what the Lease's annotation says.
type reservation struct {
	Version int `json:"version"`
	// Renewed names the one renewal for which it holds, since other electors keep
	// annotations. It is the Lease's renewTime, in Unix microseconds.
	Renewed     int64    `json:"renewed"`
	Controllers []string `json:"controllers"`
}

// writeReservation returns "" for a Lease that is open to all.
func writeReservation(r leaseSpec, controllers []string) string {
	if len(controllers) == 0 || r.HolderIdentity == "" {
		return ""
	}
	text, _ := json.Marshal(reservation{reservationVersion, r.RenewTime.UnixMicro(), controllers}) // This type always encodes.
	return string(text)
}

// readReservation returns the controllers for whose replicas r is reserved. It takes any
// other text for a reservation that isn't ours.
func readReservation(r leaseSpec, text string) []string {
	var v reservation
	if json.Unmarshal([]byte(text), &v) != nil || v.Version != reservationVersion || v.Renewed != r.RenewTime.UnixMicro() {
		return nil
	}
	return v.Controllers
}

// slotLimit is the time until which a replica may work on the slots of some controllers.
type slotLimit struct {
	controllers []string
	until       time.Time
}

// Reserve adds a sharded controller, and may be called at any time. Its result tells until
// when no replica can lead that isn't a peer; a zero time says that one may be leading.
// It is nil for a lock that can't carry a reservation.
func (e *Elector) Reserve(controller string) (reservedUntil func() time.Time) {
	if e.lease == nil {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sharded = slices.Sorted(slices.Values(append([]string{controller}, e.sharded...)))
	return func() time.Time {
		e.mu.Lock()
		defer e.mu.Unlock()
		if !slices.Contains(e.limit.controllers, controller) {
			return time.Time{}
		}
		return e.limit.until
	}
}

// shardedControllers returns a slice that nobody changes.
func (e *Elector) shardedControllers() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.sharded
}

// Follow reads the lease until ctx ends, so that a replica that has left the election can
// finish the reconciles in its slots.
func (e *Elector) Follow(ctx context.Context) {
	for len(e.shardedControllers()) > 0 && backoff.Sleep(ctx, e.candidate.timing.RetryPeriod) {
		if err := e.read(ctx); err != nil && ctx.Err() == nil {
			e.log.Error(err, "Could not follow the election while stopping")
		}
	}
}

// EndReservation vacates a lease that was released to our peers, if idle reports that no
// replica can hold a slot. Each peer calls it after giving up its own.
//
// It leaves no note, which would lack what other replicas wrote in their slots.
func (e *Elector) EndReservation(ctx context.Context, idle func(context.Context) (bool, error)) error {
	if len(e.shardedControllers()) == 0 {
		return nil
	}
	c := &e.candidate
	ctx, cancel := context.WithTimeout(ctx, c.requestLimit(time.Now()))
	defer cancel()
	if err := e.read(ctx); err != nil || !c.exists || c.last.HolderIdentity != reservedHolder || !c.amongPeers() {
		return err
	}
	// The write is conditional on that read, so nobody has led since, and given out slots.
	if ok, err := idle(ctx); !ok {
		return err
	}
	e.annotations.send = nil
	if err := e.lock.Update(ctx, c.vacancy(time.Now())); err != nil && !lostRace(err) {
		return fmt.Errorf("writing the lease: %w", err)
	}
	return nil
}
