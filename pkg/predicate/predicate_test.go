package predicate_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/control/metaonly"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/event"
	"github.com/vane/vane/pkg/predicate"
)

// answers returns what p says to a create, delete, update and generic event.
func answers(p predicate.Predicate, before, after client.Object) [4]bool {
	return [4]bool{
		p.Create(event.CreateEvent{Object: after}), p.Delete(event.DeleteEvent{Object: after}),
		p.Update(event.UpdateEvent{ObjectOld: before, ObjectNew: after}), p.Generic(event.GenericEvent{Object: after}),
	}
}

func always(answer bool) predicate.Predicate {
	return predicate.NewPredicateFuncs(func(client.Object) bool { return answer })
}

func TestChangePredicatesPassOnlyTheirOwnUpdate(t *testing.T) {
	one := map[string]string{"a": ""}
	cases := []struct {
		predicate predicate.Predicate
		changed   metav1.ObjectMeta
	}{
		{predicate.GenerationChangedPredicate{}, metav1.ObjectMeta{Generation: 2}},
		{predicate.ResourceVersionChangedPredicate{}, metav1.ObjectMeta{ResourceVersion: "2"}},
		{predicate.LabelChangedPredicate{}, metav1.ObjectMeta{Labels: one}},
		{predicate.AnnotationChangedPredicate{}, metav1.ObjectMeta{Annotations: one}},
	}
	for i, c := range cases {
		for j, other := range cases {
			if got := answers(c.predicate, &corev1.Pod{}, &corev1.Pod{ObjectMeta: other.changed}); got != [4]bool{true, true, i == j, true} {
				t.Errorf("%T answered %v to change %d", c.predicate, got, j)
			}
		}
		if c.predicate.Update(event.UpdateEvent{ObjectOld: (*corev1.Pod)(nil), ObjectNew: &corev1.Pod{ObjectMeta: c.changed}}) {
			t.Errorf("%T passed an update that has no old object", c.predicate)
		}
	}
}

func TestAndOrNot(t *testing.T) {
	yes, no := always(true), always(false)
	for i, c := range []struct {
		predicate predicate.Predicate
		want      bool
	}{
		{predicate.And(yes, yes), true}, {predicate.And(yes, no), false}, {predicate.And[client.Object](), true},
		{predicate.Or(no, yes), true}, {predicate.Or(no, no), false}, {predicate.Or[client.Object](), false},
		{predicate.Not(no), true}, {predicate.Not(yes), false},
	} {
		if got := answers(c.predicate, nil, nil); got != [4]bool{c.want, c.want, c.want, c.want} {
			t.Errorf("case %d answered %v, want %t", i, got, c.want)
		}
	}
}

func TestLabelSelectorJudgesTheNewObject(t *testing.T) {
	labels := map[string]string{"app": "web"}
	p, err := predicate.LabelSelectorPredicate(metav1.LabelSelector{MatchLabels: labels})
	if err != nil {
		t.Fatal(err)
	}
	in, out := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: labels}}, &corev1.Pod{}
	if entering, leaving := answers(p, out, in), answers(p, in, out); entering != [4]bool{true, true, true, true} || leaving != [4]bool{} {
		t.Errorf("answered %v and %v", entering, leaving)
	}
	if _, err := predicate.LabelSelectorPredicate(metav1.LabelSelector{MatchLabels: map[string]string{"a b": ""}}); err == nil {
		t.Error("an invalid selector was accepted")
	}
}

type (
	embedsStruct struct {
		predicate.GenerationChangedPredicate
	}
	embedsInterface struct{ predicate.Predicate }
)

func TestOnlyPredicatesWithoutUserCodeCountAsMetadataOnly(t *testing.T) {
	var generation predicate.Predicate = predicate.GenerationChangedPredicate{}
	selector, _ := predicate.LabelSelectorPredicate(metav1.LabelSelector{})
	withFunc := predicate.GenerationChangedPredicate{TypedFuncs: always(true).(predicate.Funcs)}
	for _, p := range []predicate.Predicate{generation, &predicate.LabelChangedPredicate{}, selector, predicate.Or(selector, predicate.Not(generation))} {
		if !metaonly.Predicate(p) {
			t.Errorf("%T would get whole objects", p)
		}
	}
	for _, p := range []predicate.Predicate{always(true), withFunc, embedsStruct{}, &embedsStruct{}, embedsInterface{selector}, predicate.And(generation, predicate.Not(always(true)))} {
		if metaonly.Predicate(p) {
			t.Errorf("%T would get only metadata", p)
		}
	}
}
