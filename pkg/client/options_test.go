package client_test

import (
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/randfill"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
)

func copiesSetFields[O any](t *testing.T, applyTo func(from, to *O)) {
	var full, got, empty O
	randfill.NewWithSeed(1).NilChance(0).NumElements(1, 2).Funcs(
		func(b *bool, _ randfill.Continue) { *b = true },
		func(s *string, c randfill.Continue) { *s = "x" + c.String(4) },
		func(s *labels.Selector, _ randfill.Continue) { *s = labels.Nothing() },
		func(s *fields.Selector, _ randfill.Continue) { *s = fields.Nothing() },
		func(o *client.Object, _ randfill.Continue) { *o = &testapi.Widget{} },
		func(c *runtime.ApplyConfiguration, _ randfill.Continue) { *c = corev1ac.ConfigMap("a", "b") },
	).Fill(&full)
	applyTo(&full, &got)
	applyTo(&empty, &got)
	if !reflect.DeepEqual(got, full) {
		t.Errorf("%T: got %+v, want %+v", got, got, full)
	}
}

func TestAnOptionsStructPassesOnEveryFieldThatIsSet(t *testing.T) {
	copiesSetFields(t, (*client.GetOptions).ApplyToGet)
	copiesSetFields(t, (*client.ListOptions).ApplyToList)
	copiesSetFields(t, (*client.CreateOptions).ApplyToCreate)
	copiesSetFields(t, (*client.UpdateOptions).ApplyToUpdate)
	copiesSetFields(t, (*client.PatchOptions).ApplyToPatch)
	copiesSetFields(t, (*client.ApplyOptions).ApplyToApply)
	copiesSetFields(t, (*client.DeleteOptions).ApplyToDelete)
	copiesSetFields(t, (*client.DeleteAllOfOptions).ApplyToDeleteAllOf)
	copiesSetFields(t, (*client.SubResourceGetOptions).ApplyToSubResourceGet)
	copiesSetFields(t, (*client.SubResourceCreateOptions).ApplyToSubResourceCreate)
	copiesSetFields(t, (*client.SubResourceUpdateOptions).ApplyToSubResourceUpdate)
	copiesSetFields(t, (*client.SubResourcePatchOptions).ApplyToSubResourcePatch)
	copiesSetFields(t, (*client.SubResourceApplyOptions).ApplyToSubResourceApply)
}

func TestRawOptionsLieUnderTheOthersAndAreNotChanged(t *testing.T) {
	raw := &metav1.ListOptions{LabelSelector: "raw", FieldSelector: "a=b", ResourceVersion: "5", Limit: 9}
	before := *raw
	got := new(client.ListOptions).ApplyOptions([]client.ListOption{&client.ListOptions{Raw: raw}, client.HasLabels{"set"}}).AsListOptions()
	equal(t, "sent", *got, metav1.ListOptions{LabelSelector: "set", FieldSelector: "a=b", ResourceVersion: "5"})
	equal(t, "raw", *raw, before)
}
