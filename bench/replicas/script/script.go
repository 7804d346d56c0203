// Package script holds what the benchmark of replicas and its operator agree on.
package script

import "time"

// The operator's modes.
const (
	Default = "default"
	Cold    = "cold" // EnableWarmup is false
	Warm    = "warm" // EnableWarmup is true
	Sharded = "sharded"
)

// The words that begin the operator's lines.
const (
	Ready      = "ready"
	Elected    = "elected"
	Reconciled = "reconciled" // its first reconcile has read its object
	Wrote      = "wrote"
	Saw        = "saw" // a sharded reconcile before the timing, with its key
	Did        = "did" // a timed one
)

// A sharded replica has so many workers, and each timed reconcile waits so long.
const (
	Workers = 32
	Wait    = 50 * time.Millisecond
)
