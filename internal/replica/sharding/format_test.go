package sharding

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/vane/vane/internal/cache/slots"
)

// Replicas of different releases read each other's Leases, so these texts must stay readable.
const (
	storedAssignment = `{"version":1,"id":"T","epoch":7,"holders":{"m1":{"replica":"a","slots":"0-511","yielding":"600,602-603","asked":7,"leaseSeconds":15}},` +
		`"freed":6,"written":{"Pod/1":{"version":42,"after":1}}}`
	storedReport = `{"version":1,"table":"T","epoch":7,"held":"0-511,600","leaving":true,"leader":true,"written":{"Pod/1":43}}`

	storedNamespaceAssignment = `{"version":2,"id":"T","epoch":7,"holders":{` +
		`"m1":{"replica":"a","slots":"0-2147483647","yielding":"2147483648-4294967295","asked":7,"leaseSeconds":15},` +
		`"m2":{"replica":"b","promised":"2147483648-4294967295","leaseSeconds":15}},"freed":6}`
	storedNamespaceReport = `{"version":2,"table":"T","epoch":7,"held":"0-2147483647,3000000000","reserved":true}`
)

func TestStoredFormatsReadAndWriteAlike(t *testing.T) {
	for _, c := range []struct {
		format, other      format
		assignment, report string
	}{{byKey, byNamespace, storedAssignment, storedReport}, {byNamespace, byKey, storedNamespaceAssignment, storedNamespaceReport}} {
		assignment, err := decodeAssignment(c.assignment, c.format)
		if err != nil || encode(assignment) != c.assignment {
			t.Errorf("the assignment comes back as %s, %v", encode(assignment), err)
		}
		report, err := decodeReport(c.report, c.format)
		if err != nil || encode(report) != c.report {
			t.Errorf("the report comes back as %s, %v", encode(report), err)
		}
		if _, err := decodeAssignment(c.assignment, c.other); err == nil {
			t.Errorf("the other mode accepts %s", c.assignment)
		}
		if _, err := decodeReport(c.report, c.other); err == nil {
			t.Errorf("the other mode accepts %s", c.report)
		}
	}
	if _, err := decodeReport(`{"version":1,"table":"T","held":"1000-1024"}`, byKey); err == nil {
		t.Error("a report may hold a slot that no key has")
	}
}

func TestLeasesAndLabelsAreNamedAlikeInEveryRelease(t *testing.T) {
	for want, config := range map[string]Config{
		"shop-shards-web 97375646b1deb3d2": {ElectionID: "shop", Controller: "web"},
		"shop-shards 8d9001d32c6a703d":     {ElectionID: "shop", ByNamespace: &Namespaces{}},
	} {
		if g := NewGroup(config); g.assignmentName+" "+g.label != want {
			t.Errorf("got %s %s, want %s", g.assignmentName, g.label, want)
		}
	}
}

func TestBadAssignmentsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		``:                          "unexpected end",
		`{"version":2,"holders":3}`: "version 2",
		`{"version":1}`:             "no id",
		`{"version":1,"id":"T","holders":{"a":{"slots":"1024"}}}`:                     `"1024" is not a slot`,
		`{"version":1,"id":"T","holders":{"a":{"slots":"0-9"},"b":{"yielding":"9"}}}`: "slots 9 twice",
		`{"version":1,"id":"T","holders":{"a":{"slots":"0-9"},"b":{"promised":"9"}}}`: "slots 9 twice",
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
	f.Add(storedNamespaceAssignment, storedNamespaceReport)
	f.Fuzz(func(t *testing.T, assignmentText, reportText string) {
		mode := byKey
		if _, err := decodeAssignment(assignmentText, byNamespace); err == nil {
			mode = byNamespace
		}
		same := cmp.Options{cmpopts.EquateEmpty(), cmpopts.EquateComparable(slots.Set{}), cmp.AllowUnexported(report{})}
		r, err := decodeReport(reportText, mode)
		if again, _ := decodeReport(encode(r), mode); err == nil && !cmp.Equal(r, again, same) {
			t.Fatalf("the report %s comes back as %s", reportText, encode(again))
		}
		before, err := decodeAssignment(assignmentText, mode)
		if err != nil {
			return
		}
		idle := report{status: status{Assignment: before.ID}}
		members := map[string]memberLease{"m1": {report: r}, "m2": {report: idle}}
		var next assignment
		if mode == byKey {
			next, _ = before.next(members, func(string) bool { return true })
		} else {
			next, _ = (&planner{census: newCensus(numbered("tenant", 10))}).next(before, members, time.Now())
		}
		if again, err := decodeAssignment(encode(next), mode); err != nil || !cmp.Equal(next, again, same) {
			t.Fatalf("the assignment %s comes back as %s, %v", encode(next), encode(again), err)
		}
		had := before.Holders["m1"].Slots.With(before.Holders["m1"].Yielding)
		if taken := next.Holders["m2"].Slots.Within(had).Within(r.Held); !taken.Empty() {
			t.Fatalf("the slots %s were given away while they were held", taken)
		}
	})
}
