package controller

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/pkg/reconcile"
)

// expectNamespace wants "" for a key whose type has no namespace.
func expectNamespace[request comparable](t *testing.T, key request, want string) {
	t.Helper()
	read := namespaceOf[request]()
	if (read == nil) != (want == "") {
		t.Errorf("%T has a namespace: %t", key, read != nil)
	}
	if read == nil {
		return
	}
	var got string
	if allocations := testing.AllocsPerRun(100, func() { got = read(key) }); got != want || allocations > 0 {
		t.Errorf("the namespace of %#v is %q, with %v allocations, want %q with none", key, got, allocations, want)
	}
}

func TestTypedKeysShowTheirNamespace(t *testing.T) {
	type (
		embeds struct {
			Cluster string
			reconcile.Request
		}
		holds struct {
			deleted bool
			object  types.NamespacedName
		}
		several struct {
			Owner    reconcile.Request
			From, To types.NamespacedName
		}
		points struct{ *reconcile.Request }
	)
	shop, bank := types.NamespacedName{Namespace: "shop", Name: "web"}, types.NamespacedName{Namespace: "bank"}
	request := reconcile.Request{NamespacedName: shop}

	expectNamespace(t, request, "shop")
	expectNamespace(t, shop, "shop")
	expectNamespace(t, cache.NamespacedNameAsObjectName(shop), "shop")
	expectNamespace(t, embeds{"eu", request}, "shop")
	expectNamespace(t, holds{true, shop}, "shop")
	expectNamespace(t, several{reconcile.Request{NamespacedName: bank}, shop, bank}, "shop")

	expectNamespace(t, "shop/web", "")
	expectNamespace(t, &request, "")
	expectNamespace(t, points{&request}, "")
	expectNamespace(t, struct{ Namespace int }{1}, "")
}

func expectSlotOf[request comparable](t *testing.T, key request, namespace string) {
	t.Helper()
	slotOf := namespaceSlotOf[request]()
	var got slots.Slot
	if allocations := testing.AllocsPerRun(100, func() { got = slotOf(key) }); got != slots.OfNamespace(namespace) || allocations > 0 {
		t.Errorf("%#v is in slot %d, with %v allocations, want that of %q with none", key, got, allocations, namespace)
	}
}

func TestKeysGoWithTheirNamespaceOrElseByTheirName(t *testing.T) {
	type (
		named struct {
			Name   string
			object types.NamespacedName
		}
		nameless struct{ Namespace, ID string }
	)
	inShop, shop := types.NamespacedName{Namespace: "shop", Name: "web"}, types.NamespacedName{Name: "shop"}
	for _, key := range []types.NamespacedName{inShop, shop} {
		request := reconcile.Request{NamespacedName: key}
		expectSlotOf(t, key, "shop")
		expectSlotOf(t, request, "shop")
		expectSlotOf(t, named{"other", key}, "shop")
		expectSlotOf(t, fleetKey[reconcile.Request]{"eu", request}, "shop")
	}
	expectSlotOf(t, nameless{"shop", "1"}, "shop")
	expectSlotOf(t, nameless{"", "1"}, "")
}
