package controller

import "github.com/prometheus/client_golang/prometheus/testutil"

// DelayedEvents reads one series, for tests that poll it: a scrape of all costs milliseconds.
func DelayedEvents(name, reason string) float64 {
	return testutil.ToFloat64(delayedTotal.WithLabelValues(name, reason))
}
