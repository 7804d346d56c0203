package predicate_test

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/predicate"
)

// A filter that passes edits of the spec or the labels, and drops those of the status.
// Give it to the builder's WithPredicates.
func Example() {
	p := predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{})

	passes := func(edit func(*appsv1.Deployment)) bool {
		var before, after appsv1.Deployment
		edit(&after)
		return p.Update(event.UpdateEvent{ObjectOld: &before, ObjectNew: &after})
	}
	fmt.Println("spec:", passes(func(d *appsv1.Deployment) { d.Generation++ })) // the server counts edits of the spec
	fmt.Println("labels:", passes(func(d *appsv1.Deployment) { d.Labels = map[string]string{"app": "shop"} }))
	fmt.Println("status:", passes(func(d *appsv1.Deployment) { d.Status.ReadyReplicas = 3 }))

	// Output:
	// spec: true
	// labels: true
	// status: false
}
