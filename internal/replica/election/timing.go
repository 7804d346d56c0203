package election

import (
	"fmt"
	"time"
)

// Timing holds the three durations of an election, under the names that users
// know from the manager's options.
type Timing struct {
	LeaseDuration time.Duration // how long others respect a record that does not change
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

// recordedSeconds is LeaseDuration as the record has it. Rounding down would
// let others in early. And client-go notices a renewal only when the record's
// whole seconds change, so to it a one-second lease runs out while renewed.
func (t Timing) recordedSeconds() int {
	return max(2, int((t.LeaseDuration+time.Second-1)/time.Second))
}
