package controllertest_test

import (
	"reflect"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/vane/vane/pkg/controller/controllertest"
)

func TestAHandlerGetsEventsUntilItRemovesItself(t *testing.T) {
	var (
		informer     controllertest.FakeInformer
		registration toolscache.ResourceEventHandlerRegistration
		got          []string
	)
	name := func(obj any) string { return obj.(metav1.Object).GetName() }
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { got = append(got, "add "+name(obj)) },
		UpdateFunc: func(before, after any) { got = append(got, name(before)+" to "+name(after)) },
		DeleteFunc: func(obj any) {
			got = append(got, "delete "+name(obj))
			if err := informer.RemoveEventHandler(registration); err != nil {
				t.Error(err)
			}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	a, b := &metav1.ObjectMeta{Name: "a"}, &metav1.ObjectMeta{Name: "b"}
	informer.Add(a)
	informer.Update(a, b)
	informer.Delete(b)
	informer.Add(a)
	if want := []string{"add a", "a to b", "delete b"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRegistrationsSyncWithTheirInformer(t *testing.T) {
	informer := controllertest.NewFakeInformer()
	registration, err := informer.AddEventHandlerWithResyncPeriod(toolscache.ResourceEventHandlerFuncs{}, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	informer.Run(nil)
	informer.RunWithContext(t.Context())
	if informer.RunCount != 2 || informer.HasSynced() || registration.HasSynced() {
		t.Fatalf("after two runs, RunCount is %d and HasSynced %t", informer.RunCount, informer.HasSynced())
	}
	checker := registration.HasSyncedChecker()
	informer.Synced()
	informer.Synced()
	if !informer.HasSynced() || !registration.HasSynced() || !toolscache.IsDone(checker) {
		t.Error("not synced after Synced")
	}
}

func TestTheQueueDelaysNothing(t *testing.T) {
	keys := &controllertest.TypedQueue[string]{TypedInterface: workqueue.NewTyped[string]()}
	keys.AddAfter("later", time.Hour)
	keys.AddRateLimited("failed")
	keys.AddRateLimited("failed")
	if keys.Len() != 2 || !slices.Equal(keys.AddedRatelimited, []any{"failed", "failed"}) {
		t.Errorf("the queue has %d keys, and noted %v", keys.Len(), keys.AddedRatelimited)
	}
}

func TestACopyOfTheListSharesNothing(t *testing.T) {
	newList := func() *controllertest.UnconventionalListTypeList {
		item := &controllertest.UnconventionalListType{Spec: "spec"}
		item.Kind, item.Finalizers = "UnconventionalListType", []string{"first"}
		return &controllertest.UnconventionalListTypeList{
			ListMeta: metav1.ListMeta{RemainingItemCount: new(int64(1))},
			Items:    []*controllertest.UnconventionalListType{item},
		}
	}
	original := newList()
	clone := original.DeepCopyObject()
	*original.RemainingItemCount, original.Items[0].Spec, original.Items[0].Finalizers[0] = 2, "changed", "changed"
	if !reflect.DeepEqual(clone, newList()) {
		t.Errorf("the copy is %+v", clone)
	}
}
