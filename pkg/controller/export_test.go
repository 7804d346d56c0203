package controller

import "github.com/prometheus/client_golang/prometheus/testutil"

// WithFreeSteps returns o with another number of steps that a hot loop takes at full speed.
func WithFreeSteps(o Options, n int) Options {
	o.freeSteps = n
	return o
}

// DelayedEvents reads one series, for tests that poll it: a scrape of all costs milliseconds.
func DelayedEvents(name, reason string) float64 {
	return testutil.ToFloat64(delayedTotal.WithLabelValues(name, reason))
}
