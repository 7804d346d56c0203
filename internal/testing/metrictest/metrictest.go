// Package metrictest reads series from metrics.Registry, for tests.
package metrictest

import (
	"slices"
	"testing"

	"github.com/vane/vane/pkg/metrics"
)

// Sum adds up the series of a metric that have all the labels, each given as
// "name=value", and counts them. Of a histogram it takes the number of samples.
func Sum(t testing.TB, name string, labels ...string) (sum float64, series int) {
	t.Helper()
	families, err := metrics.Registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() != name {
			continue
		}
		for _, m := range family.GetMetric() {
			matched := 0
			for _, label := range m.GetLabel() {
				if slices.Contains(labels, label.GetName()+"="+label.GetValue()) {
					matched++
				}
			}
			if matched == len(labels) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
				series++
			}
		}
	}
	return sum, series
}

// Expect fails the test unless such series exist and add up to want.
func Expect(t testing.TB, want float64, name string, labels ...string) {
	t.Helper()
	if got, series := Sum(t, name, labels...); got != want || series == 0 {
		t.Errorf("%s%v is %v in %d series, want %v", name, labels, got, series, want)
	}
}
