package faulttest

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestThePlanHasEachFaultAtEachPointOnce(t *testing.T) {
	a := ref{resource: schema.GroupResource{Resource: "A"}, name: "a"}
	run := func(patches int) []*stepLog {
		steps := []*stepLog{newStepLog(), newStepLog(), newStepLog(), newStepLog()}
		for nth := 1; nth <= patches; nth++ {
			steps[1].writes = append(steps[1].writes, loggedWrite{point: point{action{step: 1, verb: patch, resource: a.resource, subresource: "status"}, nth}, conditional: nth == 1})
		}
		steps[1].created[a], steps[3].deleted[a] = true, true
		steps[1].events[a.resource], steps[3].events[a.resource] = true, true
		return steps
	}
	var got []string
	for _, f := range planFaults(func(r schema.GroupResource) string { return r.Resource }, run(1), run(2)) {
		got = append(got, f.name())
	}
	// No gap lasts from step 1 to step 3, in which the object would come and go unseen.
	want := []string{
		"step1_crash_after_patch_A_status", "step1_lost_response_to_patch_A_status", "step1_conflict_on_patch_A_status",
		"step1_429_on_patch_A_status", "step1_500_on_patch_A_status",
		"step1_lag_in_A_watch", "step1-2_lag_in_A_watch", "step1_gap_in_A_watch",
		"step1_crash_after_patch_A_status_2", "step1_lost_response_to_patch_A_status_2",
		"step1_429_on_patch_A_status_2", "step1_500_on_patch_A_status_2",
		"step3_lag_in_A_watch", "step3_gap_in_A_watch",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
