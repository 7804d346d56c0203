package komega_test

import (
	"context"
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/envtest/komega"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var must = testenv.Must

func TestPollsSeeTheServerAnewEachTime(t *testing.T) {
	testenv.InstallCRD(t, testapi.CRD())
	c, err := client.New(testenv.Config(t), client.Options{Scheme: testapi.Scheme()})
	must(t, err)
	komega.SetClient(c)
	komega.SetContext(t.Context())
	w := &testapi.Widget{ObjectMeta: metav1.ObjectMeta{Namespace: testenv.Namespace(t), Name: "a"}}
	blank := w.DeepCopy

	get := komega.Get(blank())
	if err := get(); !apierrors.IsNotFound(err) {
		t.Fatalf("before the create: %v", err)
	}
	if err := komega.Update(blank(), func() { t.Error("changed an object that was not read") })(); !apierrors.IsNotFound(err) {
		t.Fatalf("updating a missing object: %v", err)
	}
	must(t, c.Create(t.Context(), blank()))
	must(t, get())

	spec, status := blank(), blank()
	must(t, komega.Update(spec, func() { spec.Spec.Color = "blue" })())
	must(t, komega.UpdateStatus(status, func() { status.Status.Phase = "Ready" })())
	must(t, komega.Update(spec, func() { spec.Spec.Color = "green" }, client.DryRunAll)())
	obj, err := komega.Object(blank())()
	must(t, err)
	if got := obj.(*testapi.Widget); got.Spec.Color != "blue" || got.Status.Phase != "Ready" {
		t.Errorf("got %+v and %+v", got.Spec, got.Status)
	}

	var list testapi.WidgetList
	must(t, komega.List(&list, client.InNamespace(w.Namespace))())
	none, err := komega.ObjectList(&testapi.WidgetList{}, client.InNamespace("default"))()
	must(t, err)
	if here, there := len(list.Items), len(none.(*testapi.WidgetList).Items); here != 1 || there != 0 {
		t.Errorf("listed %d and %d widgets, want 1 and 0", here, there)
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	k := komega.New(c)
	if err := k.WithContext(ended).Get(blank())(); !errors.Is(err, context.Canceled) {
		t.Errorf("under an ended context: %v", err)
	}
	must(t, k.Get(blank())())
}
