package sharding

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/vane/vane/internal/cache/slots"
)

// Replicas of different releases read each other's Leases, so these texts must stay readable.
const (
	storedAssignment = `{"version":1,"id":"T","epoch":7,"holders":{"m1":{"replica":"a","slots":"0-511","yielding":"600,602-603","asked":7,"leaseSeconds":15}},` +
		`"freed":6,"written":{"Pod/1":{"version":42,"after":1}}}`
	storedReport = `{"version":1,"table":"T","epoch":7,"held":"0-511,600","leaving":true,"leader":true,"written":{"Pod/1":43}}`
)

func TestStoredFormatsReadAndWriteAlike(t *testing.T) {
	assignment, err := decodeAssignment(storedAssignment, byKey)
	if err != nil || encode(assignment) != storedAssignment {
		t.Errorf("the assignment comes back as %s, %v", encode(assignment), err)
	}
	report, err := decodeReport(storedReport, byKey)
	if err != nil || encode(report) != storedReport {
		t.Errorf("the report comes back as %s, %v", encode(report), err)
	}
}

func TestBadAssignmentsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		``:                          "unexpected end",
		`{"version":2,"holders":3}`: "version 2",
		`{"version":1}`:             "no id",
		`{"version":1,"id":"T","holders":{"a":{"slots":"1024"}}}`:                     `"1024" is not a slot`,
		`{"version":1,"id":"T","holders":{"a":{"slots":"0-9"},"b":{"yielding":"9"}}}`: "slots 9 twice",
	} {
		if _, err := decodeAssignment(text, byKey); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", text, err, want)
		}
	}
}

// FuzzFormats gives the leader any assignment and any report that it accepts.
func FuzzFormats(f *testing.F) {
	f.Add(storedAssignment, storedReport)
	f.Add(encode(newAssignment(byKey, "T")), `{"version":1,"table":"T"}`)
	f.Add(storedAssignment, `{"version":1,"table":"other","held":"5-4"}`)
	f.Fuzz(func(t *testing.T, assignmentText, reportText string) {
		same := cmp.Options{cmpopts.EquateEmpty(), cmpopts.EquateComparable(slots.Set{}), cmp.AllowUnexported(report{})}
		r, err := decodeReport(reportText, byKey)
		if again, _ := decodeReport(encode(r), byKey); err == nil && !cmp.Equal(r, again, same) {
			t.Fatalf("the report %s comes back as %s", reportText, encode(again))
		}
		before, err := decodeAssignment(assignmentText, byKey)
		if err != nil {
			return
		}
		idle := report{status: status{Assignment: before.ID}}
		next, _ := before.next(map[string]memberLease{"m1": {report: r}, "m2": {report: idle}}, func(string) bool { return true })
		if again, err := decodeAssignment(encode(next), byKey); err != nil || !cmp.Equal(next, again, same) {
			t.Fatalf("the assignment %s comes back as %s, %v", encode(next), encode(again), err)
		}
		had := before.Holders["m1"].Slots.With(before.Holders["m1"].Yielding)
		if taken := next.Holders["m2"].Slots.Within(had).Within(r.Held); !taken.Empty() {
			t.Fatalf("the slots %s were given away while they were held", taken)
		}
	})
}
