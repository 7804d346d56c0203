package controllerutil_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/controller/controllerutil"
)

var scheme = testapi.Scheme()

func widget(namespace, name string) *testapi.Widget {
	return &testapi.Widget{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)}}
}

func Example() {
	site := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "settings"}}

	fmt.Println(controllerutil.AddFinalizer(site, "example.com/clean-up"), site.Finalizers)
	err := controllerutil.SetControllerReference(site, settings, scheme)
	fmt.Println(err, metav1.GetControllerOf(settings).Kind)
	// Output:
	// true [example.com/clean-up]
	// <nil> Service
}

func TestFinalizersChangeOnceAndLeaveSharedSlicesAlone(t *testing.T) {
	shared := []string{"a", "b", "a"}
	w := &testapi.Widget{ObjectMeta: metav1.ObjectMeta{Finalizers: shared}}
	got := fmt.Sprint(
		controllerutil.RemoveFinalizer(w, "a"), controllerutil.RemoveFinalizer(w, "a"),
		controllerutil.AddFinalizer(w, "c"), controllerutil.AddFinalizer(w, "c"), w.Finalizers, shared)
	if want := "true false true false [b c] [a b a]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnObjectHasOneControllerAndManyOwners(t *testing.T) {
	boss, other, child := widget("ns", "boss"), widget("ns", "other"), widget("ns", "child")
	child.OwnerReferences = []metav1.OwnerReference{{APIVersion: "test.vane.dev/v0", Kind: "Widget", Name: "boss", UID: "old", Controller: new(true)}}
	must(t, controllerutil.SetControllerReference(boss, child, scheme, controllerutil.WithBlockOwnerDeletion(false)))
	must(t, controllerutil.SetOwnerReference(other, child, scheme))
	want := []metav1.OwnerReference{
		{APIVersion: "test.vane.dev/v1", Kind: "Widget", Name: "boss", UID: "boss", Controller: new(true), BlockOwnerDeletion: new(false)},
		{APIVersion: "test.vane.dev/v1", Kind: "Widget", Name: "other", UID: "other"},
	}
	var owned *controllerutil.AlreadyOwnedError
	if err := controllerutil.SetControllerReference(other, child, scheme); !errors.As(err, &owned) || owned.Owner.Name != "boss" {
		t.Errorf("a second controller: got %v", err)
	}
	if controllerutil.RemoveControllerReference(other, child, scheme) == nil {
		t.Error("removed a plain owner as the controller")
	}
	if diff := cmp.Diff(want, child.OwnerReferences); diff != "" {
		t.Fatal(diff)
	}

	must(t, controllerutil.RemoveControllerReference(boss, child, scheme))
	if has, err := controllerutil.HasOwnerReference(child.OwnerReferences, other, scheme); !has || controllerutil.HasControllerReference(child) {
		t.Errorf("got %v, %v; want only the plain owner", child.OwnerReferences, err)
	}
	must(t, controllerutil.RemoveOwnerReference(other, child, scheme))
	if controllerutil.RemoveOwnerReference(other, child, scheme) == nil {
		t.Error("removed an owner twice")
	}
}

func TestReferencesThatCannotWorkAreRefused(t *testing.T) {
	must(t, controllerutil.SetOwnerReference(widget("", "global"), widget("ns", "child"), scheme))
	for want, err := range map[string]error{
		"cross-namespace":       controllerutil.SetOwnerReference(widget("a", "owner"), widget("b", "child"), scheme),
		"cluster-scoped":        controllerutil.SetControllerReference(widget("a", "owner"), widget("", "child"), scheme),
		"has no kind":           controllerutil.SetOwnerReference(&metav1.ObjectMeta{}, widget("a", "child"), scheme),
		"no kind is registered": controllerutil.SetOwnerReference(widget("a", "owner"), widget("a", "child"), runtime.NewScheme()),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that mentions %q", err, want)
		}
	}
}

func TestRefusalsKeepTheWordsThatOperatorsMatch(t *testing.T) {
	owned := widget("a", "child")
	must(t, controllerutil.SetControllerReference(widget("a", "first"), owned, scheme))
	for child, want := range map[*testapi.Widget]string{
		owned:                "Object a/child is already owned by another Widget controller first",
		widget("b", "child"): "cross-namespace owner references are disallowed, owner's namespace a, obj's namespace b",
		widget("", "child"):  "cluster-scoped resource must not have a namespace-scoped owner, owner's namespace a",
	} {
		if err := controllerutil.SetControllerReference(widget("a", "second"), child, scheme); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
